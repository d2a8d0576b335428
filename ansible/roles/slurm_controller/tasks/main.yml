---
- name: Run slurmctld on its present configuration
  current_service:
    name: slurmctld.service
    files: "{{ slurm_files }}"
  register: slurm_controller_service

# systemd calls it active before it has read its files.
- name: Wait for slurmctld to answer
  ansible.builtin.command: scontrol ping
  register: slurm_controller_ping
  until: "'is UP' in slurm_controller_ping.stdout"
  retries: 10
  delay: 1
  changed_when: false
  when: slurm_controller_service is changed and not ansible_check_mode
