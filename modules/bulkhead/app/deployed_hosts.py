"""Find the GPU hosts in a lab's stacks, and ask AWS which of them may have work."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bulkhead.aws_client import Caller
from bulkhead.deploy.final_snapshots import ManagedInstance
from bulkhead.deploy.state import StackState, resource_name
from bulkhead.scheduling.leases.model import LeaseOwner, Ledger
from bulkhead.scheduling.leases.table import LeaseStore
from bulkhead.spec import names

_VALUES_IN_A_FILTER = 200  # This is the most that EC2 takes.
RUNNING = ("pending", "running")
_HOST_COMPONENTS = ("bulkhead:aws:GpuHosts$", "bulkhead:aws:ExtraGpuHosts$")


@dataclass(frozen=True)
class DeployedHost:
    """A GPU host as a stack's state records it."""

    stack: str
    instance: ManagedInstance
    main_region: str
    """Its tenant's table of leases is in this region."""

    @property
    def urn(self) -> str:
        return str(self.instance.resource["urn"])

    @property
    def id(self) -> str:
        return str(self.instance.resource["id"])

    @property
    def tenant(self) -> str:
        return names.stack_owner(self.stack)

    @property
    def name(self) -> str:
        return f"{self.tenant}-{self.instance.name}"


def gpu_hosts(states: Iterable[StackState], management: Caller) -> list[DeployedHost]:
    """Return the GPU hosts in these stacks, including those that a user's own code has tagged as such."""
    return [
        DeployedHost(state.stack, ManagedInstance(state, resource, management), _main_region(state, management))
        for state in states
        for resource in state.managed("ec2.Instance")
        if any(component in resource["urn"] for component in _HOST_COMPONENTS)
        or resource["inputs"].get("tags", {}).get("bulkhead:role") == "gpu-host"
    ]


def _main_region(state: StackState, management: Caller) -> str:
    """Return the main region of a stack's tenant as it was deployed. An extra region's stack refers to the main one."""
    references = (resource for resource in state.resources if resource["type"] == "pulumi:pulumi:StackReference")
    stacks = (state.stack, *(resource_name(reference["urn"]).rpartition("/")[2] for reference in references))
    return next((stack.split(".")[1] for stack in stacks if stack.split(".")[2:3] == ["tenant"]), management.region)


def _is_in_maintenance(ledger: Ledger) -> bool:
    return bool(ledger.standing and ledger.standing.owner is LeaseOwner.MAINTENANCE and len(ledger.leases) == 1)


def in_service(
    lab_name: str, hosts: Iterable[DeployedHost], *, is_out: Callable[[Ledger], bool] = _is_in_maintenance
) -> list[DeployedHost]:
    """Return the hosts that may have work, which are those that run and whose leases do not say that they are out.

    Only AWS is asked, so this works where the hosts cannot be reached. Each host is looked up by its ID in its own
    region, whatever has become of its tags or of the lab file.
    """
    same_credentials = defaultdict(list)
    for host in hosts:
        resource = host.instance.resource
        same_credentials[host.stack, resource.get("provider"), resource.get("outputs", {}).get("region")].append(host)
    return [host for group in same_credentials.values() for host in _in_service(lab_name, group, is_out)]


def _in_service(lab_name: str, hosts: Sequence[DeployedHost], is_out: Callable[[Ledger], bool]) -> list[DeployedHost]:
    """Return those in service among hosts of one account and region, with one assumed role for all of them."""
    caller, ids = hosts[0].instance.caller(), [host.id for host in hosts]
    states: dict[str, str] = {}
    for start in range(0, len(ids), _VALUES_IN_A_FILTER):
        states |= instance_states(caller, [{"Name": "instance-id", "Values": ids[start : start + _VALUES_IN_A_FILTER]}])
    if not (running := [host for host in hosts if states.get(host.id) in RUNNING]):
        return []
    table = LeaseStore(lambda: caller.in_region(hosts[0].main_region), names.lease_table(lab_name), None)
    ledgers = table.survey([host.name for host in running])
    return [host for host, ledger in zip(running, ledgers, strict=True) if not is_out(ledger)]


def instance_states(caller: Caller, filters: Sequence[object]) -> dict[str, str]:
    reservations = caller.listed("ec2 describe_instances", "Reservations", Filters=filters)
    instances = (instance for reservation in reservations for instance in reservation["Instances"])
    return {instance["InstanceId"]: instance["State"]["Name"] for instance in instances}
