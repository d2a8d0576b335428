---
- name: Ask the host's clock whether the deadline is still ahead
  ansible.builtin.command:
    argv: [sh, -c, 'test "$(date +%s)" -lt "$(date --date="$0" +%s)"', "{{ nccl_deadline }} UTC"]
    expand_argument_vars: false
  register: nccl_time_left
  check_mode: false
  changed_when: false
  failed_when: nccl_time_left.rc not in [0, 1]

- name: Write the units that end logging at INFO
  ansible.builtin.template:
    src: "{{ item }}.j2"
    dest: /etc/systemd/system/{{ item }}
    owner: root
    mode: "0644"
  loop: "{{ nccl_units }}"

- name: Run the timer
  current_service:
    name: nccl-info-expiry.timer
    files: [/etc/systemd/system/nccl-info-expiry.service, /etc/systemd/system/nccl-info-expiry.timer]
