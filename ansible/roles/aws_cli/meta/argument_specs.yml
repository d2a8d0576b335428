---
argument_specs:
  main:
    short_description: Install the AWS CLI on a host that has none
    description: >-
      The role installs Debian's package, or the snap on Ubuntu. Other roles call it when they need the program.
    options:
      aws_cli_install:
        description: >-
          If this is true, the role installs the AWS CLI even if no other role needs it. False removes nothing.
        type: bool
