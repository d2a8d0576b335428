---
argument_specs:
  main:
    short_description: Write secrets as files that only root can read
    description: The role writes each secret to /etc/bulkhead/secrets, and keeps its text out of Ansible's output.
    options:
      host_secrets_files:
        description: >-
          This maps each file's name in /etc/bulkhead/secrets to its text. The role removes any other file there. If
          the variable is unset, the role leaves the folder as it is.
        type: raw # The tasks check the type, because Ansible's own complaint would quote the value.
        no_log: true
