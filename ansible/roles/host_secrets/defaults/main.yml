---
host_secrets_files: null # The role leaves them as they are.
