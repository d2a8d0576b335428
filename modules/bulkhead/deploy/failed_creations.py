"""Resources whose creation AWS began and then failed. No update repairs one: it has to be replaced."""

from bulkhead.deploy.state import Resource, StackState, short_type

# These hold no data, so they are made again after any error in their creation, a timeout too.
_DISPOSABLE = ("ec2.NatGateway", "ec2.VpcEndpoint", "eks.Addon", "eks.NodeGroup", "lb.LoadBalancer")
# AWS reports a failed creation by this value of this output.
_FAILED = {
    "ec2.VpcEndpoint": ("state", "failed"),
    "eks.Cluster": ("status", "FAILED"),
    "eks.NodeGroup": ("status", "CREATE_FAILED"),
}


def urns(state: StackState) -> list[str]:
    """Return what the engine must be told to replace. A refresh makes it forget the errors that it recorded."""
    return [resource["urn"] for resource in state.managed() if not resource.get("delete") and _has_failed(resource)]


def _has_failed(resource: Resource) -> bool:
    kind = short_type(resource["type"])
    if kind in _DISPOSABLE and resource.get("initErrors"):
        return True
    return kind in _FAILED and resource.get("outputs", {}).get(_FAILED[kind][0]) == _FAILED[kind][1]
