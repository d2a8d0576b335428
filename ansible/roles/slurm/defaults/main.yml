---
slurm_nodes: null # The role leaves Slurm as it is.
slurm_controller: ""
slurm_controller_address: ""
slurm_cluster: bulkhead
slurm_in_containers: false
slurm_settings: null # The role keeps those that were last given.
