---
argument_specs:
  main:
    short_description: Install and load one exact version of NVIDIA's driver
    description: >-
      The role pins and holds the driver's packages, and reboots the host if another module is loaded. Before it
      changes anything, it refuses a driver that would not build, or that Secure Boot would reject.
    options:
      nvidia_driver_version:
        description: The role installs this exact version, such as 580.173.02.
        type: str
      nvidia_driver_module:
        description: >-
          This chooses the kernel module. Blackwell needs the open one, and GPUs before Turing need the proprietary
          one.
        type: str
        choices: [open, proprietary]
      nvidia_driver_packaging:
        description: This chooses between NVIDIA's packages and those of Debian's non-free section.
        type: str
        choices: [nvidia, distribution]
      nvidia_driver_activate:
        description: >-
          If this is false, the roles install without loading, rebooting or starting anything, as is needed when
          baking an image.
        type: bool
      nvidia_driver_kernel:
        description: DKMS gets the headers of this kernel release. Set it when an image's kernel is not the running one.
        type: str
      nvidia_driver_harmless_messages:
        description: >-
          The health gate passes a kernel message that contains one of these texts. List those that it does not know,
          and that are normal on these hosts.
        type: list
        elements: str
      nvidia_driver_reboot_timeout:
        description: The role waits this many seconds for a host to come back from a reboot.
        type: int
      nvidia_driver_signing_certificate:
        description: >-
          DKMS signs modules with the certificate at this path on the host. Secure Boot needs it to be enrolled.
        type: path
