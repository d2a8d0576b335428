---
- name: Check the cluster's settings
  ansible.builtin.assert:
    that:
      - eks_node_region is match('[a-z0-9-]+\Z')
      - eks_node_endpoint is match('https://\S+\Z')
      - eks_node_certificate_authority is match('[A-Za-z0-9+/]+=*\Z')
      - eks_node_service_cidr is match('(\d+\.){3}0/\d+\Z')
      - eks_node_version | string is match('1\.\d\d\Z')
      - (eks_node_repository_url ~ ' ' ~ eks_node_ecr_provider_url) is match('https?://\S+ https?://\S+\Z')
    fail_msg: >-
      Give eks_node_region, eks_node_endpoint, eks_node_certificate_authority, eks_node_service_cidr and
      eks_node_version as `aws eks describe-cluster` has them, and http or https addresses for the downloads.
    quiet: true

- name: Fetch and write what the node needs
  ansible.builtin.import_tasks: configure.yml

- name: Install containerd, and install and hold the kubelet
  exact_packages:
    names: [containerd, procps]
    others:
      kubelet: "{{ eks_node_version }}.{{ eks_node_patch }}"

- name: Install the AWS CLI, which logs the kubelet in
  ansible.builtin.include_role:
    name: aws_cli
    tasks_from: install
  when: "'aws' not in ansible_facts['gpu_host'].programs and not aws_cli_install | default(false) | bool"

- name: Run containerd
  current_service:
    name: containerd.service
    files: [/etc/containerd/config.toml]
    start: "{{ nvidia_driver_activate | default(true) }}"

- name: Run the kubelet, unless the host is fenced
  current_service:
    name: kubelet.service
    files: "{{ eks_node_kubelet_reads }}"
    start: "{{ nvidia_driver_activate | default(true) }}"
    conditional: true
