---
nvidia_mig_profiles: null # The role leaves MIG as it is.
