"""Parse load balancers, with their listeners and targets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from bulkhead.estate.network import TCP, UDP, Balancer, BalancerTarget, Listener
from bulkhead.services.base.responses import Item, Responses

_CROSS_ZONE = "load_balancing.cross_zone.enabled"
_ON_PRIVATELINK = "EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic"
_PROTOCOLS = {"UDP": [UDP], "QUIC": [UDP], "GENEVE": [UDP], "TCP_UDP": [TCP, UDP], "TCP_QUIC": [TCP, UDP]}


def read(responses: Responses) -> dict[str, Balancer]:
    """Return the load balancers by ARN."""
    described = {item["LoadBalancerArn"]: item for item in responses.items_of("LoadBalancers")}
    applications = {
        item["LoadBalancerArn"]: item["Type"] == "application" for item in responses.items_of("LoadBalancers")
    }
    cross_zone = {arn for arn, application in applications.items() if application} | {
        item["LoadBalancerArn"]
        for item in responses.items_of("LoadBalancerAttributes")
        if _attributes(item).get(_CROSS_ZONE) == "true"
    }
    targets, attached = _targets(responses)
    listeners = {}
    for item in responses.items_of("LoadBalancerListeners"):
        arn = item["LoadBalancerArn"]
        # An ALB's rules may send a request to any group that is attached to it.
        by_rules = attached[arn] if applications.get(arn) else []
        forwarded = {group for listener in item["Listeners"] for group in _default_target_groups(listener)}
        if not targets.keys() >= forwarded:  # Some of the targets were not read.
            continue
        listeners[arn] = [
            Listener(
                _PROTOCOLS.get(listener.get("Protocol"), [TCP]),
                int(listener.get("Port") or 0),
                [
                    replace(target, cross_zone=arn in cross_zone) if inherits else target
                    for group in dict.fromkeys([*_default_target_groups(listener), *by_rules])
                    for target, inherits in targets.get(group, ())
                ],
            )
            for listener in item["Listeners"]
        ]
    return {
        arn: Balancer(arn, application, described[arn].get(_ON_PRIVATELINK) != "off", listeners.get(arn))
        for arn, application in applications.items()
    }


def _attributes(item: Item) -> dict[str, str]:
    return {attribute["Key"]: attribute.get("Value", "") for attribute in item.get("Attributes") or ()}


def _default_target_groups(listener: Item) -> Iterator[str]:
    for action in listener.get("DefaultActions") or ():
        for forward in (action, *((action.get("ForwardConfig") or {}).get("TargetGroups") or ())):
            if forward.get("TargetGroupArn"):
                yield forward["TargetGroupArn"]


def _targets(responses: Responses) -> tuple[Mapping[str, list[tuple[BalancerTarget, bool]]], Mapping[str, list[str]]]:
    """Return the targets of each target group, and the target groups of each load balancer.

    Each target comes with whether it inherits its cross-zone setting from the load balancer.
    """
    settings, attached = {}, defaultdict(list)
    for group in responses.items_of("TargetGroups"):
        # An NLB keeps the client's address, except by default for TCP to an address.
        by_default = group.get("Protocol") not in ("TCP", "TLS") or group.get("TargetType", "instance") != "ip"
        keeps_client = _attributes(group).get("preserve_client_ip.enabled", str(by_default).lower()) == "true"
        keeps_client = keeps_client and group.get("Protocol") not in ("HTTP", "HTTPS")
        settings[group["TargetGroupArn"]] = group.get("Port"), keeps_client, _attributes(group).get(_CROSS_ZONE)
        for arn in group.get("LoadBalancerArns") or ():
            attached[arn].append(group["TargetGroupArn"])
    targets: dict[str, list[tuple[BalancerTarget, bool]]] = {}
    for item in responses.items_of("LoadBalancerTargetHealth"):
        targets[item["TargetGroupArn"]] = []
        port, keeps_client, cross_zone = settings.get(item["TargetGroupArn"], (None, False, None))
        for description in item["TargetHealthDescriptions"]:
            target, health = description["Target"], (description.get("TargetHealth") or {}).get("State", "healthy")
            if port := target.get("Port") or port:  # A Lambda function has no port.
                parsed = BalancerTarget(str(target["Id"]), int(port), str(health), cross_zone == "true", keeps_client)
                targets[item["TargetGroupArn"]].append((parsed, cross_zone not in ("true", "false")))
    return targets, attached
