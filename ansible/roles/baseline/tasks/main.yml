---
- name: Check that the settings are valid, and do not lock Ansible out
  ansible.builtin.assert:
    that:
      - baseline_ssh_root_login | bool or not ansible_facts['gpu_host'].root_login
      - baseline_ssh_passwords | bool or not ansible_password | default(ansible_ssh_pass) | default('')
      - baseline_time_servers | default([], true) | reject('match', baseline_server_pattern) | length == 0
    fail_msg: >-
      A login as root needs baseline_ssh_root_login, a login by password needs baseline_ssh_passwords,
      and baseline_time_servers takes only host names and addresses.
    quiet: true

- name: Install the base packages
  exact_packages:
    names: [ca-certificates, chrony, openssh-server, passwd, procps, sudo]

- name: Manage users
  ansible.builtin.include_tasks: users.yml
  when: baseline_users is not none and (baseline_users + baseline_own_accounts) | length > 0

- name: Let logins lock memory, as RDMA needs
  ansible.builtin.copy:
    src: limits/60-memlock.conf
    dest: /etc/security/limits.d/
    owner: root
    mode: "0644"

- name: Let services lock memory
  ansible.builtin.copy:
    src: systemd/60-memlock.conf
    dest: /etc/systemd/system.conf.d/
    owner: root
    mode: "0644"

- name: Configure sshd
  ansible.builtin.template:
    src: sshd.conf.j2
    dest: /etc/ssh/sshd_config.d/10-bulkhead.conf
    owner: root
    mode: "0644"
    validate: /usr/sbin/sshd -t -f %s

- name: Run sshd on its present settings
  current_service:
    name: ssh.service
    enable: false # Ubuntu 24.04 starts it from a socket.
    files: [/etc/ssh/sshd_config.d/10-bulkhead.conf, /etc/systemd/system.conf.d/60-memlock.conf]

- name: Configure the time servers
  ansible.builtin.template:
    src: chrony.sources.j2
    dest: /etc/chrony/sources.d/bulkhead.sources
    owner: root
    mode: "0644"
  when: baseline_time_servers is not none

- name: Run chrony
  current_service:
    name: chrony.service
    files: [/etc/chrony/sources.d/bulkhead.sources]
    conditional: true # Its unit skips a container that may not set the clock.

- name: Keep unattended upgrades off the GPU stack
  ansible.builtin.template:
    src: unattended-upgrades.j2
    dest: /etc/apt/apt.conf.d/60gpu-stack
    owner: root
    mode: "0644"

- name: Keep needrestart off the GPU's services and the jobs
  ansible.builtin.copy:
    src: needrestart/60-gpu-stack.conf
    dest: /etc/needrestart/conf.d/
    owner: root
    mode: "0644"
