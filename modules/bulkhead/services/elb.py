"""Elastic Load Balancing: load balancers, their listeners and their targets."""

from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service


def _balancer(plan: Plan, resource: PlannedResource) -> None:
    subnets = resource["subnets"] or [mapping["subnetId"] for mapping in resource["subnetMappings"]]
    balancer = {
        "LoadBalancerArn": resource["arn"],
        "LoadBalancerName": resource["name"],
        "Type": resource["loadBalancerType"] or "application",
        "Scheme": "internal" if resource["internal"] else "internet-facing",
        "AvailabilityZones": [{"SubnetId": subnet_id} for subnet_id in subnets],
        "SecurityGroups": resource["securityGroups"],
    }
    plan.add(resource, "LoadBalancers", balancer)
    plan.add(resource, "LoadBalancerListeners", {"LoadBalancerArn": resource["arn"], "Listeners": []}, resource["arn"])


def _balancer_outputs(made: Item) -> Item:
    return {"dnsName": f"{made['name']}.{made['region']}.elb.amazonaws.com", "zoneId": "ZELB"}


def _listener(plan: Plan, resource: PlannedResource) -> None:
    actions = [{"TargetGroupArn": action.get("targetGroupArn")} for action in resource["defaultActions"]]
    listener = {"Protocol": resource["protocol"], "Port": resource["port"], "DefaultActions": actions}
    plan.known(resource["loadBalancerArn"])["Listeners"].append(listener)


def _target_group(plan: Plan, resource: PlannedResource) -> None:
    group = {"TargetGroupArn": resource["arn"], "Protocol": resource["protocol"], "Port": resource["port"]}
    plan.add(resource, "TargetGroups", group | {"TargetType": resource["targetType"] or "instance"})
    health = {"TargetGroupArn": resource["arn"], "TargetHealthDescriptions": []}
    plan.add(resource, "LoadBalancerTargetHealth", health, resource["arn"])


def _attachment(plan: Plan, resource: PlannedResource) -> None:
    target = {"Id": resource["targetId"], "Port": resource["port"]}
    plan.known(resource["targetGroupArn"])["TargetHealthDescriptions"].append({"Target": target})


def _list_balancers(caller: Calls) -> Listed:
    balancers = caller.listed("elbv2 describe_load_balancers", "LoadBalancers")
    yield "LoadBalancers", balancers
    if not balancers:
        return
    arns = [{"LoadBalancerArn": balancer["LoadBalancerArn"]} for balancer in balancers]
    yield "LoadBalancerListeners", [arn | caller.pages("elbv2 describe_listeners", **arn) for arn in arns]
    yield "LoadBalancerAttributes", [arn | caller.one("elbv2 describe_load_balancer_attributes", **arn) for arn in arns]
    groups = caller.listed("elbv2 describe_target_groups", "TargetGroups")
    arns = [{"TargetGroupArn": group["TargetGroupArn"]} for group in groups]
    attributes = (caller.one("elbv2 describe_target_group_attributes", **arn) for arn in arns)
    yield "TargetGroups", [group | more for group, more in zip(groups, attributes, strict=True)]
    yield "LoadBalancerTargetHealth", [arn | caller.one("elbv2 describe_target_health", **arn) for arn in arns]


SERVICE = Service(
    "Elastic Load Balancing",
    {
        "lb.LoadBalancer": Modelled(
            _balancer,
            arn="elasticloadbalancing:{region}:{account}:loadbalancer/app/{name}/{id}",
            outputs=_balancer_outputs,
            import_id=by_listing(
                "elbv2 describe_load_balancers", "LoadBalancers", "LoadBalancerArn", {"LoadBalancerName": "name"}
            ),
        ),
        "lb.Listener": Modelled(
            _listener,
            import_id=by_listing(
                "elbv2 describe_listeners",
                "Listeners",
                "ListenerArn",
                {"Port": "port"},
                {"LoadBalancerArn": "loadBalancerArn"},
            ),
        ),
        "lb.TargetGroup": Modelled(
            _target_group,
            arn="elasticloadbalancing:{region}:{account}:targetgroup/{name}/{id}",
            import_id=by_listing(
                "elbv2 describe_target_groups", "TargetGroups", "TargetGroupArn", {"TargetGroupName": "name"}
            ),
        ),
        "lb.TargetGroupAttachment": Modelled(_attachment),
    },
    after=("VPC filters",),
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
