---
nvidia_driver_version_pattern: '[0-9]{3}(\.[0-9]+){1,2}\Z'
nvidia_driver_branch: "{{ (nvidia_driver_version | string).split('.')[0] }}"
# Ubuntu's packages carry the branch in their names until 590.
nvidia_driver_suffix: "{{ '-' ~ nvidia_driver_branch if nvidia_driver_branch | int < 590 else '' }}"

# These packages are for compute, with none for a display. The `unversioned` ones are not released in step with the driver.
nvidia_driver_layouts:
  nvidia on debian:
    open: nvidia-kernel-open-dkms
    proprietary: nvidia-kernel-dkms
    userland: [nvidia-driver-cuda, nvidia-persistenced]
    unversioned: []
  nvidia on ubuntu:
    open: nvidia-dkms{{ nvidia_driver_suffix }}-open
    proprietary: nvidia-dkms{{ nvidia_driver_suffix }}
    userland: >-
      {{ ['libnvidia-compute' ~ nvidia_driver_suffix]
         + (['nvidia-utils' ~ nvidia_driver_suffix] if nvidia_driver_suffix else []) }}
    # Where the persistence daemon has no package of its own, it is among the compute utilities.
    one_of: [nvidia-persistenced, "nvidia-compute-utils{{ nvidia_driver_suffix }}"]
    unversioned: []
  distribution on debian:
    open: nvidia-open-kernel-dkms
    proprietary: nvidia-kernel-dkms
    userland: [libcuda1, nvidia-smi]
    unversioned: [nvidia-modprobe, nvidia-persistenced]
nvidia_driver_layout_name: "{{ nvidia_driver_packaging }} on {{ ansible_facts['gpu_host'].distribution }}"

# This matches the packages of a driver release, and Fabric Manager. A pin skips those that lack its version.
nvidia_driver_family: >-
  (cuda-drivers|firmware-nvidia|libcuda|libnv|libxnvctrl|nvidia-|lib[a-z0-9]+-nvidia|xserver-xorg-video-nvidia)
nvidia_driver_apart: >-
  {{ '(?!nvidia-(modprobe|persistenced|settings|xconfig)|libxnvctrl)'
     if nvidia_driver_packaging == 'distribution' else '' }}

nvidia_driver_is_loaded: >-
  {{ ansible_facts['gpu_host'].driver == {'version': nvidia_driver_version | string, 'module': nvidia_driver_module} }}
nvidia_driver_replaces_one: >-
  {{ ansible_facts['gpu_host'].driver | length > 0 and (ansible_facts['gpu_host'].nouveau or not nvidia_driver_is_loaded) }}

# A branch's releases up to `last` do not build on `kernel` or later.
nvidia_driver_broken_builds:
  - {branch: "570", last: "570.172.08", kernel: "6.18"}
  - {branch: "580", last: "580.105.08", kernel: "6.18"}
  - {branch: "580", last: "580.126.09", kernel: "6.19"}
  - {branch: "580", last: "580.142", kernel: "7.1"}
  - {branch: "590", last: "590.48.01", kernel: "6.19"}
# DKMS builds for the newest kernel too, which is the one that a reboot starts.
nvidia_driver_latest_kernel: >-
  {{ ansible_facts['gpu_host'].newest_kernel
     if ansible_facts['gpu_host'].newest_kernel in ansible_facts['gpu_host'].kernels_with_headers
       and ansible_facts['gpu_host'].newest_kernel.split('-')[0] is version(nvidia_driver_kernel.split('-')[0], '>')
     else nvidia_driver_kernel }}
nvidia_driver_broken_build: >-
  {{ nvidia_driver_broken_builds | selectattr('branch', '==', nvidia_driver_branch)
     | selectattr('last', 'version', nvidia_driver_version | string, '>=')
     | selectattr('kernel', 'version', nvidia_driver_latest_kernel.split('-')[0], '<=') }}
