---
- name: Install the program that tells the kubelet who it is
  ansible.builtin.copy:
    src: node_identity.py
    dest: "{{ eks_node_folder }}/" # The slash makes Ansible create the folder.
    owner: root
    mode: "0755"
  diff: false
  register: eks_node_program

- name: Fetch and check the repository's key
  signing_key:
    url: "{{ eks_node_repository }}Release.key"
    dest: "{{ eks_node_keyring }}"
    fingerprint: "{{ eks_node_repository_key_fingerprint }}"
    variable: eks_node_repository_key_fingerprint

- name: Fetch the ECR credential provider, and check it against eks_node_ecr_provider_sha256
  ansible.builtin.get_url:
    url: "{{ eks_node_ecr_provider_url }}"
    dest: "{{ eks_node_ecr_provider }}"
    checksum: sha256:{{ eks_node_ecr_provider_sha256 or eks_node_ecr_provider_checksums[eks_node_machine] }}
    owner: root
    mode: "0755"
  when: not (ansible_check_mode and eks_node_program is changed) # There may be no folder yet.

- name: Make the folders for the settings
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    owner: root
    mode: "0755"
  loop: [/etc/containerd, /etc/kubernetes]

- name: Write the apt source, and the settings of containerd and the kubelet
  ansible.builtin.template:
    src: "{{ item | basename }}.j2"
    dest: "{{ item }}"
    owner: root
    mode: "0644"
  loop: "{{ eks_node_files }}"

- name: Keep the system's own networking off the VPC CNI's interfaces, routes and rules
  ansible.builtin.copy:
    src: "{{ item | basename }}"
    dest: "{{ item | dirname }}/"
    owner: root
    mode: "0644"
  loop: ["{{ eks_node_networkd_settings }}", /etc/cloud/cloud.cfg.d/99-eks-node.cfg]

- name: Run systemd-networkd on those settings, where it runs
  current_service:
    name: systemd-networkd.service
    enable: false
    files: ["{{ eks_node_networkd_settings }}"]
  when: ansible_facts['gpu_host'].runs_networkd

# NVIDIA's images set NVIDIA_VISIBLE_DEVICES=all, which would give every GPU to a container that asked for none.
- name: Have NVIDIA's runtime give a container only the GPUs that the device plugin chose
  ansible.builtin.lineinfile:
    path: /etc/nvidia-container-runtime/config.toml
    regexp: ^#?\s*{{ item.key }}\s*=
    line: "{{ item.key }} = {{ item.value }}"
    insertbefore: BOF
    create: true
    owner: root
    mode: "0644"
  loop:
    - {key: accept-nvidia-visible-devices-as-volume-mounts, value: "true"}
    - {key: accept-nvidia-visible-devices-envvar-when-unprivileged, value: "false"}
