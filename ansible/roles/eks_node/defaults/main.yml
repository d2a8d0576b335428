---
eks_node_cluster: null # The role leaves the host in or out of a cluster, as it is.
eks_node_region: ""
eks_node_endpoint: ""
eks_node_certificate_authority: ""
eks_node_service_cidr: 172.20.0.0/16
eks_node_version: "1.35"
eks_node_patch: 0
eks_node_max_pods: 29
eks_node_repository_url: https://pkgs.k8s.io/core:/stable:/v{{ eks_node_version }}/deb
eks_node_repository_key_fingerprint: DE15B14486CD377B9E876E1A234654DA9A296436
eks_node_ecr_provider_url: >-
  https://artifacts.k8s.io/binaries/cloud-provider-aws/v1.31.7/linux/{{ eks_node_machine }}/ecr-credential-provider-linux-{{
  eks_node_machine }}
eks_node_ecr_provider_sha256: ""
