---
- name: Read the GPUs' MIG mode
  ansible.builtin.command: nvidia-smi --query-gpu=mig.mode.current,mig.mode.pending --format=csv,noheader
  register: nvidia_mig_modes
  check_mode: false
  changed_when: false
  failed_when: nvidia_mig_modes.rc != 0 and nvidia_mig_live and not ansible_check_mode
  when: nvidia_mig_profiles == []

- name: Restore the layout that was saved before the driver's reboot
  ansible.builtin.script:
    cmd: nvidia_mig_layout.py --restore
    executable: /usr/bin/python3
  when: nvidia_mig_profiles is none and nvidia_mig_live and ansible_facts['gpu_host'].saved_mig_layout

- name: Manage MIG where it is wanted or was on
  ansible.builtin.include_tasks: layout.yml
  when:
    - nvidia_mig_profiles is not none
    - >-
      nvidia_mig_profiles | length > 0
      or 'Enabled' in nvidia_mig_modes.stdout | default('')
      or nvidia_mig_unit in ansible_facts['gpu_host'].local_units
      or ansible_facts['gpu_host'].saved_mig_layout
