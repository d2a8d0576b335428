---
argument_specs:
  main:
    short_description: Join an EKS cluster as a self-managed GPU node
    description: >-
      The role installs containerd and the kubelet. The node registers with a taint that keeps pods off it until
      Kubernetes holds the host's lease.
    options:
      eks_node_cluster:
        description: >-
          The host joins the cluster of this name. An empty string takes it out of its cluster. If the variable is
          unset, the role leaves the host as it is.
        type: str
      eks_node_region:
        description: This is the cluster's AWS region.
        type: str
      eks_node_endpoint:
        description: This is the https address of the cluster's API server.
        type: str
      eks_node_certificate_authority:
        description: This is the cluster's certificate authority in Base64, as `aws eks describe-cluster` gives it.
        type: str
      eks_node_service_cidr:
        description: This is the cluster's range of service addresses. Pods use its tenth address as their DNS server.
        type: str
      eks_node_version:
        description: The kubelet has this version of Kubernetes, such as 1.35. It may not be later than the cluster's.
        type: str
      eks_node_patch:
        description: The kubelet has this patch release of that version.
        type: int
      eks_node_max_pods:
        description: The node runs at most this many pods. The VPC CNI must have an address for each.
        type: int
      eks_node_repository_url:
        description: The kubelet comes from the apt repository in this folder, which holds InRelease and Release.key.
        type: str
      eks_node_repository_key_fingerprint:
        description: Release.key must have this fingerprint, unless apt on the host already trusts the key.
        type: str
      eks_node_ecr_provider_url:
        description: The role downloads the ECR credential provider from this address.
        type: str
      eks_node_ecr_provider_sha256:
        description: >-
          The credential provider must have this SHA-256. If it is empty, the checksum must be that of the default
          version.
        type: str
