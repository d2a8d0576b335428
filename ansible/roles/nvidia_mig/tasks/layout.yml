---
- name: Check the MIG profiles' names
  ansible.builtin.assert:
    that: nvidia_mig_profiles | map('string') | reject('match', nvidia_mig_profile_pattern) | length == 0
    fail_msg: nvidia_mig_profiles takes names such as 3g.40gb, as `nvidia-smi mig -lgip` lists them.
    quiet: true

- name: Install the program that lays out the GPUs
  ansible.builtin.copy:
    src: nvidia_mig_layout.py
    dest: "{{ nvidia_mig_program }}"
    owner: root
    mode: "0755"
  diff: false

- name: Compare the GPUs with the layout
  ansible.builtin.command:
    argv: "{{ [nvidia_mig_program, '--check'] + nvidia_mig_profiles }}"
  register: nvidia_mig_differences
  check_mode: false
  changed_when: ansible_check_mode and (nvidia_mig_differences.rc != 0 or nvidia_mig_differences.stdout != '')
  failed_when: nvidia_mig_differences.rc != 0 and not ansible_check_mode
  when: nvidia_mig_live

- name: Refuse to change the layout under a job
  require_idle_gpus:
    before: changing the MIG layout
  when: gpu_host_spares_jobs and nvidia_mig_differences.stdout | default('') != ''

- name: Have each boot make the layout, which no GPU remembers
  ansible.builtin.template:
    src: nvidia-mig-layout.service.j2
    dest: /etc/systemd/system/{{ nvidia_mig_unit }}
    owner: root
    mode: "0644"

- name: Enable the MIG unit
  current_service:
    name: "{{ nvidia_mig_unit }}"
    start: false

- name: Lay out the GPUs
  ansible.builtin.command:
    argv: "{{ [nvidia_mig_program] + nvidia_mig_profiles }}"
  register: nvidia_mig_layout
  changed_when: true
  failed_when: nvidia_mig_layout.rc not in [0, 75]
  when:
    - nvidia_mig_live and not ansible_check_mode
    - nvidia_mig_differences.stdout != '' or ansible_facts['gpu_host'].saved_mig_layout

- name: Refuse to reboot under a job that has started meanwhile
  require_idle_gpus:
    before: rebooting to change the MIG mode
  when: gpu_host_spares_jobs and nvidia_mig_layout.rc | default(0) == 75

# An A100 changes mode only through a reset, which a virtual machine is not allowed, and no GPU does while it is held.
- name: Reboot to change the MIG mode
  ansible.builtin.reboot:
    msg: Rebooting to change the MIG mode
    reboot_timeout: "{{ nvidia_driver_reboot_timeout | default(omit) }}"
    connect_timeout: 5
    test_command: systemctl is-system-running --wait || systemctl is-system-running | grep -qx degraded
  when: nvidia_mig_layout.rc | default(0) == 75

- name: Check that the unit runs, as it will at boot
  current_service:
    name: "{{ nvidia_mig_unit }}"
    files: ["/etc/systemd/system/{{ nvidia_mig_unit }}"]
    start: "{{ nvidia_mig_live }}"

- name: Remove the unit once MIG is off
  ansible.builtin.import_tasks: remove.yml
  when: nvidia_mig_profiles | length == 0 and not ansible_check_mode
