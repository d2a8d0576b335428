---
- name: Keep nouveau from loading
  ansible.builtin.copy:
    src: blacklist-nouveau.conf
    dest: /etc/modprobe.d/
    owner: root
    mode: "0644"
  register: nvidia_driver_blacklist

- name: Add the blacklist to the initramfs, which would load nouveau first
  ansible.builtin.command:
    cmd: /usr/sbin/update-initramfs -u -k all
    removes: /usr/sbin/update-initramfs
  when: nvidia_driver_blacklist is changed or ansible_facts['gpu_host'].nouveau

- name: Pin every package of the driver
  ansible.builtin.template:
    src: preferences.j2
    dest: /etc/apt/preferences.d/00-nvidia-driver # apt follows the first pin that names a package.
    owner: root
    mode: "0644"

- name: Install the kernel's headers
  exact_packages:
    names: ["linux-headers-{{ nvidia_driver_kernel }}"]
  when: nvidia_driver_kernel not in ansible_facts['gpu_host'].kernels_with_headers

- name: Install and hold the driver's packages
  exact_packages:
    names: "{{ [nvidia_driver_layout[nvidia_driver_module]] + nvidia_driver_layout.userland }}"
    version: "{{ nvidia_driver_version }}"
    one_of: "{{ nvidia_driver_layout.one_of | default([]) }}"
    others: "{{ dict((nvidia_driver_layout.unversioned + ['kmod']) | product([''])) }}"
    absent: ["{{ nvidia_driver_layout['proprietary' if nvidia_driver_module == 'open' else 'open'] }}"]
    family: "{{ nvidia_driver_apart }}{{ nvidia_driver_family }}"
    spare_gpu_jobs: "{{ gpu_host_spares_jobs }}"
  vars:
    nvidia_driver_layout: "{{ nvidia_driver_layouts[nvidia_driver_layout_name] }}"
