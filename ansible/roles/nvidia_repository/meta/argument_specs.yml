---
argument_specs:
  main:
    short_description: Add NVIDIA's CUDA repository, or a mirror of it, to apt
    description: The role checks the repository's signing key, and trusts that key for this source alone.
    options:
      nvidia_repository_url:
        description: The packages come from this folder, which holds InRelease, Packages and the signing key.
        type: str
      nvidia_repository_key:
        description: This is the name of the ASCII-armoured signing key in that folder.
        type: str
      nvidia_repository_key_fingerprint:
        description: The key must have this fingerprint, unless apt on the host already trusts it.
        type: str
      nvidia_repository_key_sha256:
        description: If this is given, the key's file must have this SHA-256, and its fingerprint is not checked.
        type: str
