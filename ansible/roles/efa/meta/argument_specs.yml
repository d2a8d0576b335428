---
argument_specs:
  main:
    short_description: Install AWS's Elastic Fabric Adapter software
    description: >-
      The role does nothing on a host that has no EFA device. It runs the installer only after checking its signature
      or its checksum.
    options:
      efa_installer_url:
        description: >-
          The role downloads aws-efa-installer-VERSION.tar.gz, its .sig file and aws-efa-installer.key from this
          folder.
        type: str
      efa_installer_version:
        description: The role runs this exact version of the installer.
        type: str
      efa_installer_key_fingerprint:
        description: The key that signs the archive must have this fingerprint.
        type: str
      efa_installer_sha256:
        description: If this is given, the archive must have this SHA-256, and its signature is not checked.
        type: str
