"""What the readers of the network's services share."""

import re

from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import Item

_RANGE = re.compile(r"\d{1,3}(\.\d{1,3}){3}/\d{1,2}|[0-9a-fA-F]*:[0-9a-fA-F:]+/\d{1,3}")


def checked_range(value: object) -> str:
    """Return a CIDR block. Anything else, such as a secret, makes the resource that has it undecided."""
    if not isinstance(value, str) or not _RANGE.fullmatch(value):
        raise CannotReadError("one of its ranges is missing, is secret, or is not a CIDR block")
    return value


def associate_subnet(plan: Plan, holder: Item, subnet_id: str, kind: str) -> None:
    """Give a subnet its route table or its network ACL. If the plan gives it two, either may win."""
    plan.known(subnet_id)
    key = f"the {kind} of {subnet_id}"
    if (former := plan.find(key)) is holder:
        return
    holder["Associations"].append({"SubnetId": subnet_id})
    plan.remember(holder, key)
    if former is not None:
        former["Associations"].remove({"SubnetId": subnet_id})
        raise CannotReadError(f"another resource gives its subnet a different {kind}, and either may win")


def is_first_to_set(plan: Plan, what: str) -> bool:
    """Return whether no other resource has set something of which a VPC has one, such as its default group's rules."""
    is_first = plan.find(key := f"the setting of {what}") is None
    plan.remember({}, key)
    return is_first


def refuse_if_only_read(resource: PlannedResource, hidden: str) -> None:
    """Stop at a resource that the program only looks up, since whoever made it has given it more than a plan shows."""
    if resource.existing:
        raise CannotReadError(f"the program only looks it up, so {hidden} are not in the plan")
