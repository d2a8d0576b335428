---
argument_specs:
  main:
    short_description: Write NCCL's settings for the whole host
    description: The role writes /etc/nccl.conf. A job's own environment overrides that file.
    options:
      nccl_settings:
        description: >-
          This maps NCCL_ variables other than NCCL_DEBUG to their values. If it is unset, the role leaves them as
          they are.
        type: dict
      nccl_info_until:
        description: >-
          NCCL logs at INFO until this time in UTC, such as 2027-01-31T18:00:00Z, and the host then returns to WARN by
          itself. An empty string means WARN. If the variable is unset, the role leaves the level as it is.
        type: str
