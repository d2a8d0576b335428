---
roce_interfaces: null # The role leaves them as they are.
roce_training_dscp: 26
roce_training_share: 60
roce_storage_dscp: 18
roce_storage_share: 30
roce_services_dscp: 0
roce_services_share: 10
roce_congestion_dscp: 48
