---
argument_specs:
  main:
    short_description: Give a host the Slurm controller's munge key
    description: >-
      The role slurm calls this role, which has no variables of its own. The key is made on the controller when the
      first host asks for it.
    options: {}
