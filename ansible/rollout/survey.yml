---
- name: Survey each host
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Ask for its report
      bulkhead_agent:
