---
- name: Learn what each host should be, and what it is
  hosts: "{{ bulkhead_pattern | default('all') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Read the inventory
      bulkhead_settings:

    - name: Ask for its report
      bulkhead_agent:
        secret: "{{ bulkhead_transcripts }}"
      register: bulkhead_agent

    - name: Ask the questions of its last clean check again
      bulkhead_transcript:
        step: replay
        secret: "{{ bulkhead_agent.secret }}"
      when: bulkhead_transcripts
