---
argument_specs:
  main:
    short_description: Set quality of service for RoCE on NVIDIA's network cards
    description: >-
      The role sets traffic classes, PFC and ECN, and sets them again at each boot. A class's priority is its DSCP
      divided by 8. The switches must use the same classes.
    options:
      roce_interfaces:
        description: >-
          These interfaces carry RoCE. An empty list turns it off. If the variable is unset, the role leaves the
          interfaces as they are.
        type: list
        elements: str
      roce_training_dscp:
        description: RoCE traffic has this DSCP. Its priority gets ECN, and is the only one with PFC.
        type: int
      roce_training_share:
        description: Training is guaranteed this percentage of a busy link.
        type: int
      roce_storage_dscp:
        description: Storage traffic has this DSCP.
        type: int
      roce_storage_share:
        description: Storage is guaranteed this percentage of a busy link.
        type: int
      roce_services_dscp:
        description: The traffic of all other services has this DSCP.
        type: int
      roce_services_share:
        description: Those services are guaranteed this percentage of a busy link.
        type: int
      roce_congestion_dscp:
        description: Congestion notifications have this DSCP, and are sent before everything else.
        type: int
