"""Ways to state the one policy that AWS keeps for a resource such as a queue or a vault."""

import re
from collections.abc import Callable

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind

Reader = Callable[[Plan, PlannedResource], None]


def own_policy(kind: ResourceKind, arn: str, document: object = None, name: str = "") -> ResourcePolicy:
    """Return the fact that a resource has this policy, or none. Its name is the end of its ARN, unless one is given."""
    if not re.match(r"arn:aws[\w-]*:[\w-]+:[\w-]*:(\d{12})?:", arn):
        raise CannotReadError(f"it does not name its {kind} by an ARN")
    is_empty = not document or document == "{}"  # The provider removes a policy that is set to "{}".
    return ResourcePolicy(kind.name, arn, name or last_part(arn), None if is_empty else document, replaces=True)


def last_part(arn: str) -> str:
    """Return what follows the last colon or slash of an ARN, which is mostly the resource's name."""
    return re.split("[:/]", arn)[-1]


def arn_beside(resource: PlannedResource, service: str, path: str) -> str:
    """Return the ARN of something in the same account and region as a planned resource."""
    return f"arn:aws:{service}:{resource.region}:{resource.account}:{path}"


def required(resource: PlannedResource, key: str) -> str:
    """Return an input that the provider requires, so that a missing one cannot pass for an empty policy or a name."""
    if not (value := resource[key]):
        raise CannotReadError(f"its {key} is missing")
    return value  # type: ignore[no-any-return]


def with_inline_policy(kind: ResourceKind, key: str = "policy") -> Reader:
    """Return the reader of a resource of this kind, which may have its policy in the input `key`."""
    return lambda plan, resource: plan.state(resource, own_policy(kind, resource["arn"], resource[key]))


def policy_by_arn(kind: ResourceKind, arn_key: str, key: str = "policy") -> Reader:
    """Return the reader of a resource that sets the policy of whatever the input `arn_key` names."""
    return lambda plan, resource: plan.state(resource, own_policy(kind, resource[arn_key], required(resource, key)))
