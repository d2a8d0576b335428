---
- name: Check the interfaces and classes
  ansible.builtin.assert:
    that:
      - roce_interfaces | reject('match', roce_interface_pattern) | length == 0
      - roce_dscps | min >= 0 and roce_dscps | max <= 63
      - range(64) | batch(8) | map('intersect', roce_dscps) | select | length == 4
      - roce_shares | min > 0 and roce_shares | sum == 100
    fail_msg: >-
      roce_interfaces takes interface names. The four DSCPs must lie in 0 to 63 and give four different priorities
      (DSCP divided by 8). The three shares must be positive and add up to 100.
    quiet: true

- name: Install mlnx_qos
  exact_packages:
    names: [mlnx-tools]

- name: Install the program that sets the classes
  ansible.builtin.copy:
    src: roce_qos.py
    dest: "{{ roce_program }}"
    owner: root
    mode: "0755"
  diff: false

- name: Compare the cards with the classes
  ansible.builtin.command:
    argv: "{{ [roce_program, '--check'] + roce_arguments + roce_interfaces }}"
  register: roce_differences
  check_mode: false
  changed_when: ansible_check_mode and (roce_differences.rc != 0 or roce_differences.stdout != '')
  failed_when: roce_differences.rc != 0 and not ansible_check_mode

- name: Refuse to change the classes under a job
  require_idle_gpus:
    before: changing the network cards' traffic classes
  when: gpu_host_spares_jobs and roce_differences.stdout != ''

- name: Have each boot set the classes, which no card remembers
  ansible.builtin.template:
    src: roce-qos.service.j2
    dest: /etc/systemd/system/{{ roce_unit }}
    owner: root
    mode: "0644"

- name: Set the classes, PFC and ECN
  ansible.builtin.command:
    argv: "{{ [roce_program] + roce_arguments + roce_interfaces }}"
  changed_when: true
  when: not ansible_check_mode and roce_differences.stdout != ''

- name: Enable the RoCE unit, and check that it runs
  current_service:
    name: "{{ roce_unit }}"
    files: ["/etc/systemd/system/{{ roce_unit }}"]

- name: Remove the unit once RoCE is off
  when: roce_interfaces | length == 0 and not ansible_check_mode
  block:
    - name: Stop and disable the RoCE unit
      ansible.builtin.systemd_service:
        name: "{{ roce_unit }}"
        state: stopped
        enabled: false

    - name: Remove the RoCE program and its unit
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: ["{{ roce_program }}", "/etc/systemd/system/{{ roce_unit }}"]
