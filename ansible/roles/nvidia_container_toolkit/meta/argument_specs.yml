---
argument_specs:
  main:
    short_description: Install NVIDIA's container toolkit
    description: >-
      The role installs and holds one version, and keeps the CDI specification in step with the driver and the MIG
      layout.
    options:
      nvidia_container_toolkit_version:
        description: The role installs this exact version, which must be 1.18.0 or later.
        type: str
