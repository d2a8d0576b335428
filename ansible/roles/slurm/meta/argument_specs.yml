---
argument_specs:
  main:
    short_description: Set up a Slurm cluster that schedules GPUs
    description: >-
      The role installs Slurm and munge, writes the cluster's description, and makes each host the controller, a node
      or both.
    options:
      slurm_nodes:
        description: >-
          These hosts run jobs. An empty list turns Slurm off. If the variable is unset, the role leaves Slurm as it
          is.
        type: list
        elements: dict
        options:
          name:
            description: This is the node's name in the inventory.
            type: str
            required: true
          address:
            description: The other hosts reach the node at this address.
            type: str
            required: true
          cpus:
            description: The node has this many logical processors.
            type: int
            required: true
          memory_mib:
            description: Jobs may use this many MiB of the node's memory.
            type: int
            required: true
          gpus:
            description: The node has this many GPUs.
            type: int
            required: true
      slurm_controller:
        description: The host with this name in the inventory runs slurmctld, and keeps the munge key.
        type: str
      slurm_controller_address:
        description: The nodes reach the controller at this address.
        type: str
      slurm_cluster:
        description: This is the cluster's name. The role refuses to change it once the cluster exists.
        type: str
      slurm_in_containers:
        description: >-
          Set this for hosts that are containers. Slurm then does not confine jobs, and believes the hardware that is
          listed.
        type: bool
      slurm_settings:
        description: >-
          The role adds these settings to slurm.conf, where they override its own. If the variable is unset, the role
          keeps those that were last given.
        type: dict
