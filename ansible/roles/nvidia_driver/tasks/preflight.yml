---
- name: Check the driver's version, the system and the GPUs
  ansible.builtin.assert:
    that:
      - nvidia_driver_version | string is match(nvidia_driver_version_pattern)
      - nvidia_driver_layout_name in nvidia_driver_layouts
      - ansible_facts['gpu_host'].gpus > 0 or not nvidia_driver_activate | bool
    fail_msg: >-
      The driver needs an exact version such as 580.173.02 (it is {{ nvidia_driver_version }}),
      packaging from one of {{ nvidia_driver_layouts | join(', ') }} (it is {{ nvidia_driver_layout_name }}),
      and a GPU unless nvidia_driver_activate is false (the host has {{ ansible_facts['gpu_host'].gpus }}).
    quiet: true

- name: Refuse a driver that is known not to build on the kernel
  ansible.builtin.fail:
    msg: >-
      Driver {{ nvidia_driver_version }} does not build on Linux {{ nvidia_driver_broken_build[0].kernel }} or later,
      and this host has {{ nvidia_driver_latest_kernel }}. Set nvidia_driver_version to a later release, such as
      580.173.02, or give the host an earlier kernel.
  when:
    - not nvidia_driver_is_loaded
    - nvidia_driver_packaging == 'nvidia' # Debian patches its own driver.
    - nvidia_driver_broken_build | length > 0

- name: Refuse to change the driver under a job
  require_idle_gpus:
    before: changing the driver
  when: nvidia_driver_replaces_one and gpu_host_spares_jobs

- name: Check that Secure Boot will accept the module
  ansible.builtin.include_tasks: secure_boot.yml
  when:
    - ansible_facts['gpu_host'].secure_boot
    - nvidia_driver_activate | bool
    - not nvidia_driver_is_loaded
