---
argument_specs:
  main:
    short_description: Read a host's hardware and state
    description: >-
      The role sets ansible_facts.gpu_host, and holds the modules that the other roles share. The roles refuse a step
      that would interrupt a GPU job, unless the run is given gpu_host_interrupt_jobs=true.
    options: {}
