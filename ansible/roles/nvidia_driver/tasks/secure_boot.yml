---
- name: Install mokutil
  exact_packages:
    names: [mokutil]
  when: "'mokutil' not in ansible_facts['gpu_host'].programs"

- name: Ask whether the signing key is enrolled
  ansible.builtin.command:
    argv: [mokutil, --test-key, "{{ nvidia_driver_signing_certificate }}"]
  register: nvidia_driver_enrolment
  check_mode: false
  changed_when: false
  failed_when: false # Its exit status differs between releases, and in check mode a host may lack it.

- name: Refuse a module that the kernel would refuse
  ansible.builtin.assert:
    that: "'is already enrolled' in nvidia_driver_enrolment.stdout | default('')"
    fail_msg: >-
      Secure Boot is on and mokutil does not show {{ nvidia_driver_signing_certificate }} as enrolled, so the kernel
      would refuse the module that DKMS builds. Enrol that key with `mokutil --import`, or turn Secure Boot off.
    quiet: true
