---
slurm_word_pattern: '[A-Za-z0-9][\w.:-]*\Z'
slurm_is_controller: "{{ inventory_hostname == slurm_controller }}"
slurm_own_entry: "{{ slurm_nodes | selectattr('name', '==', inventory_hostname) }}"
slurm_fewest_cpus: "{{ slurm_nodes | map(attribute='cpus') | map('int') | min }}"
slurm_most_gpus: "{{ slurm_nodes | map(attribute='gpus') | map('int') | max }}"
slurm_files: [/etc/slurm/slurm.conf, /etc/slurm/gres.conf, /etc/slurm/cgroup.conf]

# The kernel keeps a share of the memory that differs by instance type, and Slurm refuses a node with less than is listed.
slurm_memory_slack: node_reg_mem_percent=75

slurm_own_settings:
  ClusterName: "{{ slurm_cluster }}"
  SlurmctldHost: localhost({{ slurm_controller_address }}) # Its address counts, whatever the host calls itself.
  SlurmUser: slurm
  StateSaveLocation: /var/lib/slurm/slurmctld
  SlurmdSpoolDir: /var/lib/slurm/slurmd
  SelectType: select/cons_tres
  SelectTypeParameters: CR_CPU
  GresTypes: gpu
  # A job is confined to its cores, and would get one for each task however many GPUs it asks for.
  DefCpuPerGPU: "{{ [slurm_fewest_cpus // [slurm_most_gpus, 1] | max, 1] | max }}"
  SlurmctldParameters: "{{ slurm_memory_slack }}"
  ReturnToService: 2 # Otherwise a rollout's reboot leaves a node down. A drained one stays drained.
  DebugFlags: NO_CONF_HASH # The files differ while a rollout is under way.
  PropagateResourceLimitsExcept: MEMLOCK # RDMA needs the node's limit, not the submitter's.
  ProctrackType: proctrack/{{ 'linuxproc' if slurm_in_containers | bool else 'cgroup' }}
  TaskPlugin: task/{{ 'none' if slurm_in_containers | bool else 'cgroup' }}

# A slurm.conf from Bulkhead's first release does not mark which settings were given.
slurm_given_settings: >-
  {{ slurm_settings if slurm_settings is not none
     else ansible_facts['gpu_host'].slurm.unmarked_settings | dict2items | rejectattr('key', 'in', slurm_own_settings)
       | items2dict | combine(ansible_facts['gpu_host'].slurm.given_settings) }}
slurm_all_settings: "{{ slurm_own_settings | combine(slurm_given_settings) }}"
