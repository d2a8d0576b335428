---
argument_specs:
  main:
    short_description: Run slurmd
    description: >-
      The role slurm calls this role on each node. It has no variables of its own. slurmd stays off while another
      scheduler or a rollout holds the host.
    options: {}
