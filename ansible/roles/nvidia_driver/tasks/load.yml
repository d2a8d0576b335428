---
- name: Refuse to reboot under a job that has started meanwhile
  require_idle_gpus:
    before: rebooting
  when: nvidia_driver_replaces_one and gpu_host_spares_jobs

# What the kernel has loaded decides this, so the next run finishes one that was killed before its reboot.
- name: Reboot to replace the loaded module
  ansible.builtin.reboot:
    msg: Rebooting into NVIDIA driver {{ nvidia_driver_version }}
    reboot_timeout: "{{ nvidia_driver_reboot_timeout }}"
    connect_timeout: 5
    # sshd answers before the boot is over. A boot with failed units counts: the tasks that follow name them.
    test_command: systemctl is-system-running --wait || systemctl is-system-running | grep -qx degraded
  when: ansible_facts['gpu_host'].nouveau or ansible_facts['gpu_host'].driver | length > 0

- name: Load the module, building it first if this kernel has none
  ansible.builtin.shell:
    cmd: modprobe nvidia || { command -v dkms && dkms autoinstall && modprobe nvidia; }
  register: nvidia_driver_modprobe
  changed_when: true
  failed_when: false # The assertion below reports a failure.
  when: not ansible_check_mode

- name: Read what is loaded now
  gpu_host_facts:

- name: Check that the module is loaded
  ansible.builtin.assert:
    that: ansible_check_mode or nvidia_driver_is_loaded
    fail_msg: >-
      The {{ nvidia_driver_module }} module of driver {{ nvidia_driver_version }} is installed but did not load
      (loaded: {{ ansible_facts['gpu_host'].driver.values() | join(' ') or 'none' }}).
      {{ nvidia_driver_modprobe.stderr | default('') }}
    quiet: true
  changed_when: ansible_check_mode # In check mode, the load is still to do.
