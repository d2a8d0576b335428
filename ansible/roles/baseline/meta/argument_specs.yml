---
argument_specs:
  main:
    short_description: Set up users, sshd, time, locked memory and unattended upgrades
    description: >-
      The role hardens sshd, runs chrony, and lets processes lock memory as RDMA needs. It keeps unattended upgrades
      and needrestart away from the GPU stack, so that only a rollout changes it.
    options:
      baseline_users:
        description: >-
          The role creates these accounts. An account that leaves the list is expired and loses its keys, but its
          files stay. If the variable is unset, the role leaves the accounts as they are.
        type: list
        elements: dict
        options:
          name:
            description: This is the login name.
            type: str
            required: true
          ssh_keys:
            description: Only these public keys may log in to the account.
            type: list
            elements: str
            required: true
          sudo:
            description: If this is true, the user may run anything as root without a password.
            type: bool
      baseline_ssh_passwords:
        description: If this is true, sshd accepts passwords.
        type: bool
      baseline_ssh_root_login:
        description: If this is true, root may log in with a key.
        type: bool
      baseline_time_servers:
        description: >-
          chrony prefers these NTP servers to the distribution's. If the variable is unset, the role leaves the
          servers as they are.
        type: list
        elements: str
      baseline_unattended_kernel_upgrades:
        description: >-
          If this is true, unattended upgrades may install a kernel, which rebuilds the driver outside any rollout.
        type: bool
