---
- name: Read the controller's munge key
  munge_key:
  delegate_to: "{{ slurm_controller }}"
  register: munge_shared
  no_log: true

- name: Install the controller's munge key
  munge_key:
    key: "{{ munge_shared.key }}"
  no_log: true

- name: Run munge with that key
  current_service:
    name: munge.service
    files: [/etc/munge/munge.key]
