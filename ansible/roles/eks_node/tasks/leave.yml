---
- name: Read the kubelet's unit
  ansible.builtin.slurp:
    src: "{{ eks_node_unit }}"
  register: eks_node_present

- name: Remove a kubelet that this role set up
  when: eks_node_folder in eks_node_present.content | b64decode
  block:
    - name: Refuse to leave the cluster under a job
      require_idle_gpus:
        before: stopping the kubelet
      when: gpu_host_spares_jobs

    - name: Stop and disable the kubelet
      ansible.builtin.systemd_service:
        name: kubelet.service
        state: stopped
        enabled: false

    - name: Remove the kubelet's kubeconfig and unit
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      loop: [/etc/kubernetes/kubeconfig.json, "{{ eks_node_unit }}"]
