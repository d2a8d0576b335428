---
- name: Check the exporter's address
  ansible.builtin.assert:
    that: nvidia_dcgm_exporter_listen | string is match(nvidia_dcgm_listen_pattern)
    fail_msg: nvidia_dcgm_exporter_listen must be HOST:PORT or :PORT.
    quiet: true

- name: Install and hold DCGM and its exporter
  exact_packages:
    names:
      - datacenter-gpu-manager-4-core
      - datacenter-gpu-manager-4-cuda{{ nvidia_dcgm_cuda }}
      - datacenter-gpu-manager-4-proprietary
    version: "{{ nvidia_dcgm_version }}"
    others:
      datacenter-gpu-manager-exporter: "{{ nvidia_dcgm_exporter_version }}"
    absent: ["datacenter-gpu-manager-4-cuda{{ 12 if nvidia_dcgm_cuda | int == 13 else 13 }}"]

- name: Run DCGM
  current_service:
    name: nvidia-dcgm.service
    files: [/usr/bin/nv-hostengine]
    start: "{{ nvidia_driver_activate | default(true) }}"

- name: Set the exporter's address
  ansible.builtin.template:
    src: listen.conf
    dest: "{{ nvidia_dcgm_override | dirname }}/" # The slash makes Ansible create the folder.
    owner: root
    mode: "0644"

- name: Run the exporter
  current_service:
    name: nvidia-dcgm-exporter.service
    files: ["{{ nvidia_dcgm_override }}", /usr/bin/dcgm-exporter, /usr/bin/nv-hostengine]
    start: "{{ nvidia_driver_activate | default(true) }}"
  register: nvidia_dcgm_exporter

# systemd calls it active before it has reached DCGM or bound its port.
- name: Wait for the exporter to listen
  ansible.builtin.wait_for:
    host: "{{ nvidia_dcgm_address[0].strip('[]') or '127.0.0.1' }}"
    port: "{{ nvidia_dcgm_address[1] }}"
    timeout: 60
    msg: The exporter does not listen on {{ nvidia_dcgm_exporter_listen }}. See `journalctl -u nvidia-dcgm-exporter`.
  when: nvidia_dcgm_exporter is changed and nvidia_driver_activate | default(true) | bool and not ansible_check_mode
