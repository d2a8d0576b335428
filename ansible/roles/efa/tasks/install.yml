---
- name: Check the EFA installer's version
  ansible.builtin.assert:
    that: efa_installer_version | string is match(efa_version_pattern)
    fail_msg: efa_installer_version must be exact, such as 1.47.0.
    quiet: true
  changed_when: ansible_check_mode # In check mode, the install is still to do.

- name: Run the EFA installer
  when: not ansible_check_mode
  block:
    - name: Refuse to reload the device's driver under a job
      require_idle_gpus:
        before: installing the EFA software
      when: gpu_host_spares_jobs

    - name: Install the programs that check and unpack the installer
      exact_packages:
        names: [gpgv, gzip, tar]

    - name: Make a folder for the installer
      ansible.builtin.file:
        path: "{{ efa_folder }}"
        state: directory
        owner: root
        mode: "0755"

    - name: Download the installer
      ansible.builtin.get_url:
        url: "{{ efa_archive_url }}"
        dest: "{{ efa_folder }}/installer.tar.gz"
        checksum: "{{ 'sha256:' ~ efa_installer_sha256 if efa_installer_sha256 else omit }}"
        force: true
        mode: "0644"

    - name: Check AWS's signature, where no checksum is given
      ansible.builtin.include_tasks: signature.yml
      when: efa_installer_sha256 == ''

    - name: Unpack the installer
      ansible.builtin.unarchive:
        src: "{{ efa_folder }}/installer.tar.gz"
        dest: "{{ efa_folder }}"
        remote_src: true
        extra_opts: [--no-same-owner]

    - name: Install the EFA driver and libfabric
      ansible.builtin.command:
        cmd: ./efa_installer.sh -y
        chdir: "{{ efa_folder }}/aws-efa-installer"
      environment:
        DEBIAN_FRONTEND: noninteractive
      changed_when: true
  always:
    - name: Remove the installer
      ansible.builtin.file:
        path: "{{ efa_folder }}"
        state: absent
