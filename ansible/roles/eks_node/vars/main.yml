---
eks_node_folder: /usr/local/lib/eks-node
eks_node_unit: /etc/systemd/system/kubelet.service
eks_node_networkd_settings: /etc/systemd/networkd.conf.d/60-eks-node.conf
eks_node_machine: "{{ 'arm64' if ansible_facts['gpu_host'].machine == 'aarch64' else 'amd64' }}"
eks_node_repository: "{{ eks_node_repository_url.rstrip('/') }}/"
# Each is named after its source, so that one never stands for another.
eks_node_keyring: "{{ eks_node_folder }}/kubernetes-{{ (eks_node_repository | hash('sha256'))[:8] }}.asc"
eks_node_ecr_provider: >-
  {{ eks_node_folder }}/ecr-credential-provider-{{
  ((eks_node_ecr_provider_url ~ eks_node_ecr_provider_sha256) | hash('sha256'))[:8] }}
# These are the checksums of v1.31.7, from artifacts/manifests/k8s-staging-provider-aws in the repository kubernetes/k8s.io.
eks_node_ecr_provider_checksums:
  amd64: 7644623e4ec9ad443ab352a8a5800a5180ee28741288be805286ba72bb8e7164
  arm64: 1980e3a038cb16da48a137743b31fb81de6c0b59fa06c206c2bc20ce0a52f849
eks_node_files:
  - /etc/apt/sources.list.d/kubernetes.list
  - /etc/containerd/config.toml
  - /etc/systemd/network/98-eks-node.link
  - /etc/kubernetes/kubelet.yaml
  - /etc/kubernetes/kubeconfig.json
  - /etc/kubernetes/credential-providers.yaml
  - /etc/systemd/system/kubelet.service
eks_node_kubelet_reads:
  - /usr/bin/kubelet
  - /etc/kubernetes/kubelet.yaml
  - /etc/kubernetes/kubeconfig.json
  - /etc/kubernetes/credential-providers.yaml
  - "{{ eks_node_unit }}"
