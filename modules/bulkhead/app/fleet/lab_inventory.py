"""Write the Ansible inventory of a lab's hosts, with all that the roles must know about the lab."""

from collections.abc import Mapping
from typing import Any

from bulkhead.app.lab_hosts import LabHosts
from bulkhead.fleet import inventory, lab_settings
from bulkhead.fleet.roles import ARTIFACTS, Roles
from bulkhead.scheduling import slurm
from bulkhead.scheduling.kubernetes import enrolment
from bulkhead.spec.model import Tenant


def write_inventory(
    hosts: LabHosts, roles: Roles, overrides: Mapping[str, Any] | None = None
) -> inventory.InventoryFiles:
    """Write the inventory and the SSH configuration. `overrides` are the settings that the run will add to them."""
    settings = lab_settings.by_tenant(hosts.lab.file, roles)
    for tenant, variables in _artifact_variables(hosts, settings, overrides or {}).items():
        settings[tenant] = variables | settings[tenant]
    defaults = lab_settings.defaults(roles)
    for chosen in hosts.tenants:
        settings[chosen.name] = defaults | _scheduler_variables(hosts, chosen) | settings[chosen.name]
    secret_names = {tenant.name: tenant.gpu_hosts.secrets for tenant in hosts.tenants}
    return inventory.write(hosts.folder, hosts.instances, hosts.access, settings, secret_names)


def read_secrets(hosts: LabHosts) -> dict[str, str]:
    """Return the hosts' secrets, by the environment variable through which each reaches Ansible."""
    return {
        inventory.secret_variable(tenant.name, secret): hosts.tenancies.secret(tenant, secret)
        for tenant in hosts.tenants
        for secret in tenant.gpu_hosts.secrets
    }


def _artifact_variables(
    hosts: LabHosts, settings: Mapping[str, Mapping[str, Any]], overrides: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Return the variables of the role `artifacts`, for each tenant whose hosts are to have any."""
    if not (
        tenants := [tenant.name for tenant in hosts.tenants if {**settings[tenant.name], **overrides}.get(ARTIFACTS)]
    ):
        return {}
    from bulkhead.app import registry_access  # Most fleets have no artifacts, and start sooner without this.

    return registry_access.host_variables(hosts.lab, hosts.tenancies, tenants)


def _scheduler_variables(hosts: LabHosts, tenant: Tenant) -> dict[str, Any]:
    """Return what a tenant's hosts need to join its Slurm and Kubernetes clusters."""
    if not (instances := hosts.of(tenant)):
        return {}
    for_slurm = slurm.variables(tenant.name, instances) if "slurm" in tenant.gpu_hosts.schedulers else {}
    return for_slurm | enrolment.variables(hosts.lab.spec, tenant, hosts.caller(tenant))
