---
- name: Begin a transcript
  hosts: all
  gather_facts: false
  tasks:
    - name: Take the digest of the host's inputs
      bulkhead_transcript:
        step: begin
      when: bulkhead_transcripts

- name: Run the roles
  ansible.builtin.import_playbook: configure.yml

- name: End the transcript of each host that came through
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Ask for the secret that protects it
      bulkhead_agent:
        secret: true
        brief: true
      when: bulkhead_transcripts

    - name: Save it, if nothing would change
      bulkhead_transcript:
        step: record
