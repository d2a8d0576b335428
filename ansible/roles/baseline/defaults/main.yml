---
baseline_users: null # The role leaves them as they are.
baseline_ssh_passwords: false
baseline_ssh_root_login: false
baseline_time_servers: null # The role leaves them as they are.
baseline_unattended_kernel_upgrades: false
