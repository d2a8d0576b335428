"""EC2: a rule that names another group keeps its description too, and may name one of another account."""

from typing import Any

from moto.ec2.models import ec2_backends
from moto.ec2.models.security_groups import SecurityGroupBackend, SecurityGroupRule

from bulkhead.sandbox.cloud.patching import Method, around

SecurityGroupRule.description = property(lambda rule: (rule.ip_range or rule.source_group).get("Description"))


@around(SecurityGroupRule, "__eq__")
def _same_rule(original: Method, rule: Any, other: Any) -> Any:
    """Compare two rules without their descriptions, so that a rule can be revoked without one."""
    if not (rule.source_group and other.source_group):
        return original(rule, other)
    return _allows(rule) == _allows(other)


def _allows(rule: Any) -> tuple[object, ...]:
    return rule.ip_protocol, rule.from_port, rule.to_port, rule.source_group.get("GroupId")


@around(SecurityGroupBackend)
def modify_security_group_rules(original: Method, backend: Any, group_id: str, changes: dict[str, Any]) -> None:
    original(backend, group_id, {rule_id: {"FromPort": -1, "ToPort": -1, **new} for rule_id, new in changes.items()})
    for rule_id, new in changes.items():
        rule = backend.get_security_group_by_name_or_id(group_id).get_rule(rule_id)
        if rule.ip_protocol == "-1":
            rule.from_port = rule.to_port = None
        if "ReferencedGroupId" in new:
            rule.source_group |= {"GroupId": new["ReferencedGroupId"], **rule.ip_range}
            rule.ip_range = {}


@around(SecurityGroupBackend)
def _add_source_group(original: Method, backend: Any, groups: list[dict[str, Any]] | None, vpc_id: str | None) -> Any:
    """Look for each source group in its own account. moto looks only in the caller's."""
    owners = (ec2_backends[group.get("UserId") or backend.account_id][backend.region_name] for group in groups or ())
    return [
        found
        for group, owner in zip(groups or (), owners, strict=True)
        for found in original(owner, [group], vpc_id if owner is backend else None)
    ]
