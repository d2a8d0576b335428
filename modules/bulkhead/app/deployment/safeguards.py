"""The checks that `down`, `destroy` and `tenant remove` make before they delete anything."""

from collections.abc import Sequence

from bulkhead.app import deployed_hosts, host_drains
from bulkhead.app.context import LabContext
from bulkhead.app.deployment.baseline import last_deployed
from bulkhead.deploy import stack_teardown
from bulkhead.deploy.state import StackState, resource_name, short_type
from bulkhead.errors import BulkheadError, InputError
from bulkhead.preview.operations import Op, Operation
from bulkhead.spec import names, sites
from bulkhead.spec.model import Lab

_SNAPSHOTTED_TYPES = ("ec2.Instance", "rds.Instance")
# The commands say that they delete these. The whole type is matched, as a user's own component has our prefix.
_ANNOUNCED_TYPES = (
    "bulkhead:aws:Cluster$aws:eks/cluster:Cluster",
    "bulkhead:aws:Database$aws:rds/instance:Instance",
    "bulkhead:aws:LeaseTable$aws:dynamodb/table:Table",
    "bulkhead:aws:Secrets$aws:secretsmanager/secret:Secret",
    "bulkhead:aws:SharedStorage$aws:fsx/lustreFileSystem:LustreFileSystem",  # FSx takes a last backup of it.
)
_DRAIN_SECONDS = 10  # This is enough for an idle host. A host with work is refused, and not waited for.


def keeps_data(state: StackState) -> bool:
    """Return whether a stack was deployed with `keep_data`, which protects the resources that hold its data."""
    return any(resource.get("protect") for resource in state.resources)


def refuse_to_lose_data(states: Sequence[StackState], parts: Sequence[stack_teardown.Part]) -> None:
    """Refuse if a stack with `keep_data` has a resource of the user's own that can be neither kept nor snapshotted."""
    at_risk = []
    for state in filter(keeps_data, states):
        for resource in stack_teardown.removed(state, parts):
            urn, kind = resource["urn"], short_type(resource["type"])
            retained = bool(resource.get("retainOnDelete"))
            deletion = Operation(state.stack, kind, resource_name(urn), Op.DELETE, urn, retained=retained)
            is_users_own = not urn.split("::")[2].endswith(_ANNOUNCED_TYPES)
            if is_users_own and (resource.get("protect") or (deletion.loses_data and kind not in _SNAPSHOTTED_TYPES)):
                at_risk.append(deletion.label)
    if at_risk:
        raise InputError(
            f"{', '.join(at_risk)}: protected, or with data of which Bulkhead can take no snapshot, so nothing was "
            "changed; save the data, take these out of the stacks, and run `bulkhead up --allow-data-loss` first"
        )


def stop_gpu_hosts(lab: LabContext, states: Sequence[StackState], command: str) -> None:
    """Stop the GPU hosts of these stacks, so that no work can start on them. Refuse if any of them is in use."""
    hosts = deployed_hosts.gpu_hosts(states, lab.target.caller)
    in_service = deployed_hosts.in_service(lab.spec.name, hosts)
    drains = host_drains.Drains(_lab_with({host.stack for host in in_service}, lab), command)
    with drains.for_good(in_service, _DRAIN_SECONDS):
        for host in hosts:
            host.instance.stop()


def _lab_with(stacks: set[str], lab: LabContext) -> LabContext:
    """Return a lab that says how to reach these stacks' hosts. A tenant or its region may have left the file."""

    def lacking(spec: Lab) -> list[str]:
        return sorted(map(names.stack_label, stacks - {site.stack for site in sites.of_lab(spec)}))

    if not (missing := lacking(lab.spec)):
        return lab
    if (deployed := last_deployed(lab)) and not lacking(deployed.lab_file.lab):
        return lab.with_file(deployed.lab_file)
    raise BulkheadError(
        f"{', '.join(missing)}: not in the lab file, so Bulkhead cannot tell whether work is running on the hosts, "
        "and nothing was changed; put the tenant's lines back, and run this again"
    )
