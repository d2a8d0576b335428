---
- name: Check the secrets' names and types
  ansible.builtin.assert:
    that:
      - host_secrets_files is mapping
      - host_secrets_files | list | reject('match', host_secrets_name_pattern) | length == 0
      - host_secrets_files.values() | reject('string') | length == 0
    fail_msg: host_secrets_files maps plain file names (letters, digits, "_", "." and "-") to text.
    quiet: true

- name: Make the secrets' folder
  ansible.builtin.file:
    path: "{{ host_secrets_folder }}"
    state: directory
    owner: root
    group: root
    mode: "0700"
  register: host_secrets_made

- name: Write the secrets
  ansible.builtin.copy:
    content: "{{ host_secrets_files[item] }}"
    dest: "{{ host_secrets_folder }}/{{ item }}"
    owner: root
    group: root
    mode: "0600"
  loop: "{{ host_secrets_files | default({}, true) | list }}"
  no_log: true
  diff: false

- name: List the secrets on the host
  ansible.builtin.find:
    paths: "{{ host_secrets_folder }}"
    hidden: true
  register: host_secrets_found
  when: not (ansible_check_mode and host_secrets_made is changed) # It may not be there yet.

- name: Remove secrets that are no longer listed
  ansible.builtin.file:
    path: "{{ host_secrets_folder }}/{{ item }}"
    state: absent
  loop: >-
    {{ host_secrets_found.files | default([])
       | map(attribute='path') | map('basename') | reject('in', host_secrets_files) }}
  diff: false
