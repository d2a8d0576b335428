"""Elastic Load Balancing: load balancers, their listeners and their targets."""

from collections.abc import Iterator
from dataclasses import replace

from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.inputs import bucket_arn, values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, ResourceType, Service
from bulkhead.services.base.workloads import checked_groups, checked_subnets, is_true
from bulkhead.services.vpc_filters import groups_or_default

# These are the logs that a load balancer can write to a bucket: the provider's block, and the start of AWS's keys.
_LOGS = {"accessLogs": "access_logs", "connectionLogs": "connection_logs", "healthCheckLogs": "health_check_logs"}


def _attributes(values: dict[str, object]) -> list[Item]:
    return [{"Key": key, "Value": str(value).lower()} for key, value in values.items() if value not in (None, "")]


def _log_transfers(name: str, attributes: list[Item]) -> Iterator[Transfer]:
    values = {attribute["Key"]: attribute.get("Value", "") for attribute in attributes}
    for log in _LOGS.values():
        if is_true(values.get(f"{log}.s3.enabled")):
            yield Transfer(f"load balancer {name}", log.replace("_", " "), bucket_arn(values[f"{log}.s3.bucket"]))


def _balancer(plan: Plan, resource: PlannedResource) -> None:
    arn, kind = resource["arn"], resource["loadBalancerType"] or "application"
    subnet_ids = checked_subnets(plan, resource["subnets"] or list(values_at(resource["subnetMappings"], "subnetId")))
    groups = checked_groups(plan, resource, resource["securityGroups"])
    settings = {"load_balancing.cross_zone.enabled": resource["enableCrossZoneLoadBalancing"]}
    for block, log in _LOGS.items():
        settings |= {f"{log}.s3.{key}": (resource[block] or {}).get(key) for key in ("enabled", "bucket")}
    attributes = _attributes(settings)
    balancer = {
        "LoadBalancerArn": arn,
        "LoadBalancerName": resource["name"],
        "Type": kind,
        "Scheme": "internal" if resource["internal"] or kind == "gateway" else "internet-facing",
        "AvailabilityZones": [{"SubnetId": subnet_id} for subnet_id in subnet_ids],
        "SecurityGroups": groups_or_default(plan, groups, subnet_ids[0]) if kind == "application" else groups,
        "EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic": resource[
            "enforceSecurityGroupInboundRulesOnPrivateLinkTraffic"
        ],
    }
    plan.state(resource, *_log_transfers(resource["name"], attributes))
    plan.add(resource, "LoadBalancers", balancer, description_of(arn))
    plan.add(resource, "LoadBalancerAttributes", {"LoadBalancerArn": arn, "Attributes": attributes})
    plan.add(resource, "LoadBalancerListeners", {"LoadBalancerArn": arn, "Listeners": []}, arn)


def description_of(arn: str) -> str:
    """Return the name by which a plan knows the description of a load balancer or a target group."""
    return f"the description of {arn}"


def _balancer_outputs(made: Item) -> Item:
    return {
        "dnsName": f"{made['name']}.{made['region']}.elb.amazonaws.com",
        "zoneId": "ZELB",
        "arnSuffix": made["arn"].partition("/")[2],
    }


def _target_group(plan: Plan, resource: PlannedResource) -> None:
    arn = resource["arn"]
    settings = {
        "preserve_client_ip.enabled": resource["preserveClientIp"],
        "load_balancing.cross_zone.enabled": resource["loadBalancingCrossZoneEnabled"],
    }
    group = {
        "TargetGroupArn": arn,
        "Protocol": resource["protocol"],
        "Port": resource["port"],
        "TargetType": resource["targetType"] or "instance",
        "Attributes": _attributes(settings),
        "LoadBalancerArns": [],
    }
    plan.add(resource, "TargetGroups", group, description_of(arn))
    plan.add(resource, "LoadBalancerTargetHealth", {"TargetGroupArn": arn, "TargetHealthDescriptions": []}, arn)


def _forwarded_to(plan: Plan, actions: list[Item]) -> list[str]:
    """Return the target groups of a listener's or a rule's actions. Each must be in the plan."""
    arns = (*values_at(actions, "targetGroupArn"), *values_at(actions, "forward.targetGroups.arn"))
    return [plan.known(arn)["TargetGroupArn"] for arn in arns]


def _listener(plan: Plan, resource: PlannedResource) -> None:
    balancer = plan.known(resource["loadBalancerArn"])
    actions = [{"TargetGroupArn": arn} for arn in _forwarded_to(plan, resource["defaultActions"])]
    balancer["Listeners"].append(
        {"Protocol": resource["protocol"], "Port": resource["port"], "DefaultActions": actions}
    )
    plan.remember(balancer, resource["arn"])


def _rule(plan: Plan, resource: PlannedResource) -> None:
    """Attach a rule's target groups to the load balancer. Its conditions are ignored, as a client can meet most."""
    balancer_arn = plan.known(resource["listenerArn"])["LoadBalancerArn"]
    for arn in _forwarded_to(plan, resource["actions"]):
        plan.known(description_of(arn))["LoadBalancerArns"].append(balancer_arn)


def register_target(plan: Plan, group_arn: str, target_id: str, port: int | None = None) -> None:
    """Add a target to a target group: an instance, an address, a load balancer, or a workload by its ARN."""
    plan.known(group_arn)["TargetHealthDescriptions"].append({"Target": {"Id": target_id, "Port": port}})


def _attachment(plan: Plan, resource: PlannedResource) -> None:
    register_target(plan, resource["targetGroupArn"], resource["targetId"], resource["port"])


def _list_balancers(caller: Calls) -> Listed:
    balancers = caller.listed("elbv2 describe_load_balancers", "LoadBalancers")
    yield "LoadBalancers", balancers
    if not balancers:
        return
    arns = [{"LoadBalancerArn": balancer["LoadBalancerArn"]} for balancer in balancers]
    yield "LoadBalancerListeners", [arn | caller.pages("elbv2 describe_listeners", **arn) for arn in arns]
    settings = [arn | caller.one("elbv2 describe_load_balancer_attributes", **arn) for arn in arns]
    yield "LoadBalancerAttributes", settings
    for balancer, its_settings in zip(balancers, settings, strict=True):
        yield from _log_transfers(balancer["LoadBalancerName"], its_settings.get("Attributes") or [])
    groups = caller.listed("elbv2 describe_target_groups", "TargetGroups")
    arns = [{"TargetGroupArn": group["TargetGroupArn"]} for group in groups]
    attributes = (caller.one("elbv2 describe_target_group_attributes", **arn) for arn in arns)
    yield "TargetGroups", [group | more for group, more in zip(groups, attributes, strict=True)]
    yield "LoadBalancerTargetHealth", [arn | caller.one("elbv2 describe_target_health", **arn) for arn in arns]


_TYPES: dict[str, ResourceType] = {
    "LoadBalancer": Modelled(
        _balancer,
        id="{arn}",
        arn="elasticloadbalancing:{region}:{account}:loadbalancer/app/{name}/{id}",
        outputs=_balancer_outputs,
        import_id=by_listing(
            "elbv2 describe_load_balancers", "LoadBalancers", "LoadBalancerArn", {"LoadBalancerName": "name"}
        ),
        despite=("dnsRecordClientRoutingPolicy", "secondaryIpsAutoAssignedPerSubnet"),  # These spread the load.
    ),
    "TargetGroup": Modelled(
        _target_group,
        id="{arn}",
        arn="elasticloadbalancing:{region}:{account}:targetgroup/{name}/{id}",
        outputs=lambda made: {"arnSuffix": made["arn"].rpartition(":")[2]},
        import_id=by_listing(
            "elbv2 describe_target_groups", "TargetGroups", "TargetGroupArn", {"TargetGroupName": "name"}
        ),
        despite=("vpcId",),  # Packets are followed to each target, wherever it is.
    ),
    "Listener": Modelled(
        _listener,
        id="{arn}",
        arn="elasticloadbalancing:{region}:{account}:listener/{id}",
        import_id=by_listing(
            "elbv2 describe_listeners",
            "Listeners",
            "ListenerArn",
            {"Port": "port"},
            {"LoadBalancerArn": "loadBalancerArn"},
        ),
        # These are settings of TLS and HTTP, which can only turn a client away.
        despite=(
            "alpnPolicy",
            "mutualAuthentication",
            "routingHttpResponseContentSecurityPolicyHeaderValue",
            "sslPolicy",
        ),
    ),
    "ListenerRule": Modelled(_rule, id="{arn}", arn="elasticloadbalancing:{region}:{account}:listener-rule/{id}"),
    "TargetGroupAttachment": Modelled(_attachment),
    "ListenerCertificate": Harmless("It only adds a certificate to a listener."),
}
_TRUST_STORE = Harmless("It only says which clients' certificates a listener accepts.")

SERVICE = Service(
    "Elastic Load Balancing",
    {
        # Pulumi has each of these types under two names.
        **{f"{module}.{name}": row for name, row in _TYPES.items() for module in ("lb", "alb")},
        "lb.TrustStore": _TRUST_STORE,
        "lb.TrustStoreRevocation": replace(_TRUST_STORE, despite=("trustStoreArn",)),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    clients=("elbv2",),
    regional=(_list_balancers,),
    keys=(
        "LoadBalancerAttributes",
        "LoadBalancerListeners",
        "LoadBalancerTargetHealth",
        "LoadBalancers",
        "TargetGroups",
    ),
)
