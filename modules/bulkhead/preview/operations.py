"""What a change would do to each resource, in one form however it was found out."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from numbers import Real

from bulkhead.deploy.results import ChangeCounts
from bulkhead.services import table
from bulkhead.spec import names

KNOWN_AFTER_APPLY = "(known after apply)"

# These types run work. AWS can change the listed properties while they run, and any other is assumed to stop them.
_CHANGED_WHILE_RUNNING = {
    "ec2.Instance": {
        "creditSpecification",
        "disableApiStop",
        "disableApiTermination",
        "forceDestroy",
        "iamInstanceProfile",
        "instanceInitiatedShutdownBehavior",
        "maintenanceOptions",
        "metadataOptions",
        "monitoring",
        "rootBlockDevice",
        "secondaryPrivateIps",
        "sourceDestCheck",
        "tags",
        "tagsAll",
        "userDataReplaceOnChange",
        "volumeTags",
        "vpcSecurityGroupIds",
    },
    "eks.NodeGroup": {
        "forceUpdateVersion",
        "labels",
        "nodeRepairConfig",
        "scalingConfig",
        "tags",
        "tagsAll",
        "updateConfig",
    },
}

_BILLED_HOURLY = {
    "ec2.Eip": "public address",
    "ec2.Instance": "instance",
    "ec2.NatGateway": "NAT gateway",
    "ec2.VpcEndpoint": "interface endpoint",
    "eks.Cluster": "EKS cluster",
    "eks.NodeGroup": "node group of",
    "lb.LoadBalancer": "load balancer",
    "rds.Instance": "database",
}


class Op(StrEnum):
    """The things that can happen to a resource."""

    CREATE = "create"
    UPDATE = "update"
    REPLACE = "replace"
    DELETE = "delete"


@dataclass(frozen=True)
class PropertyChange:
    """A change to one property. A value is None where there is none, and a secret is the text `[secret]`."""

    path: str
    before: object
    after: object
    replaces: bool = False
    """If this is true, the change forces the resource to be replaced."""

    @property
    def key(self) -> str:
        """Return the top-level property, which is the first part of the path."""
        return re.split(r"[.\[]", self.path)[0]

    @property
    def scales_in(self) -> bool:
        """Return whether the change may shrink a node group."""
        if self.path != "scalingConfig.desiredSize":
            return False
        return not (isinstance(self.before, Real) and isinstance(self.after, Real) and self.before < self.after)


@dataclass(frozen=True)
class Operation:
    """What would happen to one resource."""

    stack: str
    type: str
    name: str
    op: Op
    urn: str
    properties: Sequence[PropertyChange] = ()
    protected: bool = False
    retained: bool = False
    """If this is true, deleting the resource only makes Pulumi forget it."""
    certain: bool = True
    """This is false for an update that the provider may turn into a replacement."""
    lifted_denials: Sequence[str] = ()
    """These Deny statements were added to the resource's policy outside Pulumi, and would be removed."""

    @property
    def label(self) -> str:
        """Return OWNER/TYPE/NAME, which is the subject of the findings about this operation."""
        return f"{names.stack_owner(self.stack)}/{self.type}/{self.name}"

    @property
    def billed_as(self) -> str | None:
        """Return what AWS would start to bill by the hour, or None if the operation creates no such thing."""
        given = {change.path: change.after for change in self.properties}
        if self.op is not Op.CREATE or self.type not in _BILLED_HOURLY or given.get("vpcEndpointType") == "Gateway":
            return None
        size = given.get("instanceType") or given.get("instanceClass") or given.get("instanceTypes")
        return _BILLED_HOURLY[self.type] + (f" {''.join(size)}" if isinstance(size, str | list) else "")

    @property
    def loses_data(self) -> bool:
        """Return whether the operation would, or may, destroy something that holds data."""
        ends = self.op in (Op.REPLACE, Op.DELETE) or not self.certain
        return ends and table.lookup(self.type).holds_data and not self.retained

    @property
    def interrupts(self) -> bool:
        """Return whether the operation stops a host or a cluster's nodes, and so the work on them."""
        if self.type not in _CHANGED_WHILE_RUNNING or self.op is Op.CREATE:
            return False
        if self.op is not Op.UPDATE:
            return self.op is Op.REPLACE or not self.retained
        harmless = _CHANGED_WHILE_RUNNING[self.type]
        return any(change.key not in harmless or change.scales_in for change in self.properties)


def count_changes(operations: Iterable[Operation]) -> ChangeCounts:
    """Return how many operations there are of each kind."""
    counts = Counter(operation.op for operation in operations)
    return ChangeCounts(*(counts[op] for op in Op))
