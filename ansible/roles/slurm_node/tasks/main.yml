---
- name: Set slurmd's node name and its start conditions
  ansible.builtin.template:
    src: bulkhead.conf
    dest: /etc/systemd/system/slurmd.service.d/ # The slash makes Ansible create the folder.
    owner: root
    mode: "0644"

- name: Run slurmd, unless the host is fenced
  current_service:
    name: slurmd.service
    files: "{{ slurm_files + ['/etc/systemd/system/slurmd.service.d/bulkhead.conf'] }}"
    start: "{{ nvidia_driver_activate | default(true) }}"
    conditional: true
