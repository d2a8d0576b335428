"""Classic Load Balancers. Each is judged as a host that takes whatever its security groups admit."""

from collections.abc import Sequence

from bulkhead.services.base.facts import Transfer, Workload
from bulkhead.services.base.inputs import bucket_arn
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import state_workloads


def _nodes(arn: str, name: str, subnet_ids: Sequence[str], group_ids: Sequence[str], *, public: bool) -> Workload:
    return Workload(arn, f"classic load balancer {name}", subnet_ids, group_ids, public)


def _access_logs(name: str, bucket: str) -> Transfer:
    return Transfer(f"classic load balancer {name}", "access logs", bucket_arn(bucket))


def _balancer(plan: Plan, resource: PlannedResource) -> None:
    name, logs = resource["name"], resource["accessLogs"]
    nodes = _nodes(
        resource["arn"], name, resource["subnets"], resource["securityGroups"], public=not resource["internal"]
    )
    state_workloads(plan, resource, nodes)
    if logs and logs.get("enabled") is not False:
        plan.state(resource, _access_logs(name, logs["bucket"]))


def _list_balancers(caller: Calls) -> Listed:
    balancers = caller.listed("elb describe_load_balancers", "LoadBalancerDescriptions")
    account = account_of(caller) if balancers else ""
    for balancer in balancers:
        name, public = balancer["LoadBalancerName"], balancer.get("Scheme") != "internal"
        arn = f"arn:aws:elasticloadbalancing:{caller.region}:{account}:loadbalancer/{name}"
        yield _nodes(arn, name, balancer.get("Subnets", ()), balancer.get("SecurityGroups", ()), public=public)
        attributes = caller.one("elb describe_load_balancer_attributes", LoadBalancerName=name)
        if (logs := attributes["LoadBalancerAttributes"].get("AccessLog", {})).get("Enabled"):
            yield _access_logs(name, logs["S3BucketName"])


_HANDLING = "It only says how a load balancer handles the connections that it already takes."

SERVICE = Service(
    "Classic Load Balancing",
    {
        "elb.LoadBalancer": Modelled(
            _balancer,
            id="{name}",
            arn="elasticloadbalancing:{region}:{account}:loadbalancer/{name}",
            outputs=lambda made: {"dnsName": f"{made['name']}.{made['region']}.elb.amazonaws.com", "zoneId": "ZELB"},
            despite=("sourceSecurityGroup",),  # It only repeats the name of one of the groups.
        ),
        "elb.Attachment": Harmless("Its instance is in the load balancer's own VPC."),
        "elb.AppCookieStickinessPolicy": Harmless(_HANDLING),
        "elb.LoadBalancerCookieStickinessPolicy": Harmless(_HANDLING),
        "elb.SslNegotiationPolicy": Harmless(_HANDLING),
        "elb.ListenerPolicy": Harmless(_HANDLING, despite=("policyNames",)),
        "elb.LoadBalancerBackendServerPolicy": Harmless(_HANDLING, despite=("policyNames",)),
        "elb.LoadBalancerPolicy": Harmless(_HANDLING, despite=("policyAttributes", "policyName", "policyTypeName")),
        "ec2.ProxyProtocolPolicy": Harmless(_HANDLING),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    clients=("elb",),
    regional=(_list_balancers,),
)
