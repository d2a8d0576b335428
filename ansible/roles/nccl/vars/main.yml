---
nccl_name_pattern: 'NCCL_(?!DEBUG\Z)[A-Z0-9_]+\Z'
nccl_value_pattern: '[^\n\r]*\Z'
nccl_time_pattern: '\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])[T ]([01]\d|2[0-3])(:[0-5]\d){2}(Z|\+00:00)\Z'
# YAML turns an unquoted time into an object, which prints with a space for the T.
nccl_deadline: "{{ (nccl_info_until | string)[:19] | replace('T', ' ') }}"
nccl_has_deadline: "{{ nccl_info_until not in [none, ''] }}"
nccl_present: "{{ ansible_facts['gpu_host'].nccl }}"
nccl_present_others: "{{ nccl_present | dict2items | rejectattr('key', '==', 'NCCL_DEBUG') | items2dict }}"
nccl_level: >-
  {{ nccl_present.NCCL_DEBUG | default('WARN') if nccl_info_until is none
     else 'INFO' if nccl_has_deadline and nccl_time_left.rc == 0 else 'WARN' }}

# NCCL_IB_TC is the role roce's to decide wherever that role has been applied.
nccl_roce_keys: "{{ ['NCCL_IB_TC'] if 'roce-qos.service' in ansible_facts['gpu_host'].local_units else [] }}"
# NCCL_IB_TC is the type-of-service byte, which has the training class's DSCP and then the bits that say "ECN capable".
nccl_roce_settings: >-
  {{ nccl_present | dict2items | selectattr('key', 'in', nccl_roce_keys) | items2dict
     if roce_interfaces | default(none) is none
     else {'NCCL_IB_TC': (roce_training_dscp | int * 4 + 2) | string}
     if roce_training_dscp is defined and roce_interfaces | length > 0 else {} }}
nccl_kept_settings: "{{ nccl_present_others | dict2items | rejectattr('key', 'in', nccl_roce_keys) | items2dict }}"
nccl_others: "{{ nccl_roce_settings | combine(nccl_kept_settings if nccl_settings is none else nccl_settings) }}"
nccl_units: [nccl-info-expiry.service, nccl-info-expiry.timer]
