"""Place a planned resource in its subnets and security groups, which it may name by ID, by name or through a group."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bulkhead.services.base.facts import Workload
from bulkhead.services.base.import_ids import Finder
from bulkhead.services.base.planned import CannotReadError, NotInPlanError, Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled


def declared(plan: Plan, kind: str, key: str) -> Mapping[str, Sequence[PlannedResource]]:
    """Return the plan's resources of one type by one of their values, whether or not they have been read yet."""
    name = f"the index of {kind} by {key}"
    if (index := plan.find(name)) is None:
        index = plan.remember(defaultdict(list), name)
        for resource in plan.by_type.get(kind, ()):
            index[resource.id if key == "id" else str(resource[key])].append(resource)
    return index


def checked_subnets(plan: Plan, subnet_ids: Iterable[str] | None) -> list[str]:
    """Return the IDs of a resource's subnets. If one is not in the plan, the resource cannot be judged."""
    if not subnet_ids:
        raise CannotReadError("it names no subnet, so AWS picks those of the default VPC")
    return [plan.known(subnet_id)["SubnetId"] for subnet_id in subnet_ids]


def checked_groups(plan: Plan, resource: PlannedResource, given: Iterable[str] | None) -> list[str]:
    """Return the IDs of security groups that are given by ID or by name. Each must be in the plan."""
    return list(dict.fromkeys(_group_id(plan, resource, name) for name in given or ()))


def _group_id(plan: Plan, resource: PlannedResource, name: str) -> str:
    if group := plan.find(name):
        return str(group["GroupId"])
    if name in declared(plan, "ec2.SecurityGroup", "id"):
        return name
    namesakes = declared(plan, "ec2.SecurityGroup", "name").get(name, ())
    match [group.id for group in namesakes if (group.account, group.region) == (resource.account, resource.region)]:
        case [group_id]:
            return group_id
        case []:
            raise NotInPlanError(f"the security group {name}")
    raise CannotReadError(f"it refers to the security group {name}, and several have that name")


def state_workloads(plan: Plan, resource: PlannedResource, *workloads: Workload) -> None:
    """Record workloads, unless one of them names a subnet or a security group that is not in the plan."""
    checked = [
        replace(
            workload,
            subnet_ids=checked_subnets(plan, workload.subnet_ids),
            group_ids=checked_groups(plan, resource, workload.group_ids),
        )
        for workload in workloads
    ]
    plan.state(resource, *checked)


def subnet_group(service: str, arn_type: str, *, import_id: Finder | None = None) -> Modelled:
    """Return the row of a type that gives a name to a list of subnets. `service` is the prefix of its ARN."""

    def read(plan: Plan, resource: PlannedResource) -> None:
        name = _subnet_group_key(resource, service, resource["name"])
        plan.remember({"SubnetIds": resource["subnetIds"]}, name)

    arn = f"{service}:{{region}}:{{account}}:{arn_type}{{name}}"
    return Modelled(read, id="{name}", arn=arn, import_id=import_id, despite=("subnetIds",))


def subnets_of_group(plan: Plan, resource: PlannedResource, service: str, name: str | None) -> list[str]:
    """Return the subnets of one of a service's subnet groups. With no name, AWS takes the group `default`."""
    return checked_subnets(plan, plan.known(_subnet_group_key(resource, service, name or "default"))["SubnetIds"])


def _subnet_group_key(resource: PlannedResource, service: str, name: str) -> str:
    return resource.here(f"{service} subnet group", name.lower())  # AWS stores these names in lower case.


def listed_subnets(group: Item) -> list[str]:
    """Return the subnets of a subnet group as RDS, ElastiCache, Redshift or MemoryDB describes it."""
    return [subnet.get("SubnetIdentifier") or subnet["Identifier"] for subnet in group.get("Subnets") or ()]


def is_true(value: object) -> bool:
    """Return whether a flag is on. The provider takes some flags as text, so that they can be left unset."""
    return str(value).lower() in ("true", "1")
