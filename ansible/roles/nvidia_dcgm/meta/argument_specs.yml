---
argument_specs:
  main:
    short_description: Install and run DCGM 4 and its Prometheus exporter
    description: The role installs and holds exact versions, with the plug-ins that match the driver's CUDA generation.
    options:
      nvidia_dcgm_version:
        description: The role installs this exact version of DCGM.
        type: str
      nvidia_dcgm_exporter_version:
        description: The role installs this exact version of the exporter. NVIDIA pairs each with one version of DCGM.
        type: str
      nvidia_dcgm_exporter_listen:
        description: The exporter serves /metrics here, with no login. Give HOST:PORT, or :PORT for every address.
        type: str
