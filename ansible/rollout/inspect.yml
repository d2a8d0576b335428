---
- name: Learn what each host should be, and what it is
  hosts: "{{ bulkhead_pattern | default('all') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Read the inventory
      bulkhead_settings:
      register: bulkhead_settings

    - name: Ask for its report
      bulkhead_agent:
        secret: "{{ bulkhead_transcripts }}"

    - name: Load the transcript of its last clean check
      bulkhead_transcript:
        step: load
      when: bulkhead_transcripts

    - name: Ask the transcript's questions again
      bulkhead_transcript:
        step: replay
      when: bulkhead_transcripts
