---
argument_specs:
  main:
    short_description: Give every GPU the same MIG layout
    description: >-
      A GPU forgets its MIG instances at a reboot, so the role also installs a unit that makes them again at each
      boot.
    options:
      nvidia_mig_profiles:
        description: >-
          The role makes these instances on each GPU, such as [3g.40gb, 3g.40gb]. An empty list turns MIG off. If the
          variable is unset, the role leaves MIG as it is.
        type: list
        elements: str
