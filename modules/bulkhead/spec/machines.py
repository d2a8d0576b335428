"""The groups of EC2 instances that a lab runs, for checking quotas and capacity."""

from collections.abc import Iterator
from dataclasses import dataclass

from bulkhead.spec import names
from bulkhead.spec.model import Cluster, Lab


@dataclass(frozen=True)
class MachineGroup:
    """Instances of one type that one section of the lab file describes."""

    owner: str
    key: str
    """This is the section's key within its owner's part of the lab file."""
    instance_type: str
    count: int
    zones: tuple[str, ...]
    """These zones must offer the type. EKS requires that even of an empty node group."""
    reservation_id: str | None = None


def groups(lab: Lab) -> Iterator[MachineGroup]:
    """Yield the runner, every node group and every tenant's GPU hosts."""
    yield MachineGroup(names.PLATFORM, "runner_instance_type", lab.platform.runner_instance_type, 1, lab.zone_ids[:1])
    yield from _node_groups(lab, names.PLATFORM, lab.platform.cluster)
    for tenant in lab.tenants:
        if (hosts := tenant.gpu_hosts).count:
            zones = tuple(dict.fromkeys(lab.host_zones(tenant)[: hosts.count]))
            yield MachineGroup(tenant.name, "gpu_hosts", hosts.instance_type, hosts.count, zones, hosts.reservation_id)
        if tenant.cluster:
            yield from _node_groups(lab, tenant.name, tenant.cluster)


def _node_groups(lab: Lab, owner: str, cluster: Cluster) -> Iterator[MachineGroup]:
    for name, pool in cluster.pools(lab.zone_ids).items():
        yield MachineGroup(owner, f"cluster.{name}_pool", pool.instance_type, pool.size, pool.zones or lab.zone_ids)
