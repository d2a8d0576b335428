---
- name: Give each host its recorded configuration
  hosts: all
  gather_facts: false
  tasks:
    - name: Load its settings over the inventory's
      ansible.builtin.include_vars: "{{ bulkhead_run }}/{{ inventory_hostname | hash('sha1') }}.settings.json"

- name: Run the roles
  ansible.builtin.import_playbook: "{{ bulkhead_site | default('../playbooks/site.yml') }}"
