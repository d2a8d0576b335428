---
- name: Check the container toolkit's version
  ansible.builtin.assert:
    that: nvidia_container_toolkit_version is version('1.18.0', '>=')
    fail_msg: nvidia_container_toolkit_version must be 1.18.0 or later, which writes the CDI specification at boot.
    quiet: true

- name: Install and hold the container toolkit
  exact_packages:
    names:
      - libnvidia-container-tools
      - libnvidia-container1
      - nvidia-container-toolkit
      - nvidia-container-toolkit-base
    version: "{{ nvidia_container_toolkit_version }}"

# In 1.18.1 the unit does not know a compressed module, and in 1.18.0 not Debian's name for it, nvidia-current.
- name: Keep the CDI unit from skipping the driver
  ansible.builtin.copy:
    src: any-module.conf
    dest: /etc/systemd/system/nvidia-cdi-refresh.service.d/
    owner: root
    mode: "0644"
  when: nvidia_container_toolkit_version == '1.18.1' or nvidia_driver_packaging | default('') == 'distribution'

- name: Have each boot write the CDI specification
  current_service:
    name: nvidia-cdi-refresh.service
    start: false

- name: Keep the CDI specification in step with the driver and the MIG layout
  cdi_specification:
  when: nvidia_driver_activate | default(true) | bool
