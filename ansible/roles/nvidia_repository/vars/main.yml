---
nvidia_repository_system: "{{ ansible_facts['gpu_host'].distribution ~ ansible_facts['gpu_host'].release | replace('.', '') }}"
nvidia_repository_machine: "{{ ansible_facts['gpu_host'].machine | replace('aarch64', 'sbsa') }}"
nvidia_repository_folder: "{{ nvidia_repository_url.rstrip('/') }}/"
nvidia_repository_key_url: "{{ nvidia_repository_folder }}{{ nvidia_repository_key }}"
# The file is named after its address, so that one repository's key never stands for another's.
nvidia_repository_keyring: /usr/share/keyrings/nvidia-cuda-{{ (nvidia_repository_key_url | hash('sha256'))[:8] }}.asc
nvidia_repository_url_pattern: 'https?://[^\s#]+\Z'
