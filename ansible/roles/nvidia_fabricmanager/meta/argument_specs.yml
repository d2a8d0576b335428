---
argument_specs:
  main:
    short_description: Run Fabric Manager on hosts with NVSwitches
    description: >-
      The role installs Fabric Manager at the driver's version, and waits until every GPU has joined the fabric.
    options:
      nvidia_fabricmanager_timeout:
        description: The role waits this many seconds for every GPU to join the fabric.
        type: int
