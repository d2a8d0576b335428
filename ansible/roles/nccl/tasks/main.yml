---
- name: Check NCCL's settings
  ansible.builtin.assert:
    that:
      - nccl_settings | default({}, true) | list | reject('match', nccl_name_pattern) | length == 0
      - (nccl_settings | default({}, true)).values() | map('string') | reject('match', nccl_value_pattern) | length == 0
      - not nccl_has_deadline or nccl_info_until | string is match(nccl_time_pattern)
    fail_msg: >-
      nccl_settings maps NCCL_ names to values of one line. NCCL_DEBUG is set through nccl_info_until,
      which is a time in UTC such as 2027-01-31T18:00:00Z.
    quiet: true

# This comes before the file, so that a killed run never leaves INFO without an end.
- name: Set the end of logging at INFO
  ansible.builtin.include_tasks: expiry.yml
  when: nccl_has_deadline

- name: Write NCCL's settings
  ansible.builtin.template:
    src: nccl.conf.j2
    dest: /etc/nccl.conf
    owner: root
    mode: "0644"
  register: nccl_file
  when: >-
    nccl_settings is not none or nccl_info_until is not none
    or nccl_present | length == 0 or nccl_others != nccl_present_others

- name: Catch a deadline that the host's clock has already passed
  ansible.builtin.systemd_service:
    name: nccl-info-expiry.service
    state: started
  when: nccl_file is changed and nccl_has_deadline and not ansible_check_mode

- name: Remove a timer that is no longer wanted
  ansible.builtin.include_tasks: no_expiry.yml
  when: nccl_info_until == '' and nccl_units | intersect(ansible_facts['gpu_host'].local_units) | length > 0
