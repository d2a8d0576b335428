"""AWS App Runner, whose services are on the internet unless they say otherwise."""

from collections.abc import Sequence

from bulkhead.services.base.facts import Entrance, Workload
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import declared, state_workloads


def _entrance(arn: str, name: str) -> Entrance:
    return Entrance(f"App Runner service {name}", arn, "it is publicly accessible")


def _interfaces(arn: str, name: str, subnet_ids: Sequence[str], group_ids: Sequence[str]) -> Workload:
    return Workload(arn, f"App Runner connector {name}", subnet_ids, group_ids)


def _service(plan: Plan, resource: PlannedResource) -> None:
    ingress = (resource["networkConfiguration"] or {}).get("ingressConfiguration") or {}
    if ingress.get("isPubliclyAccessible") is not False:
        plan.state(resource, _entrance(resource["arn"], resource["serviceName"]))


def _connector(plan: Plan, resource: PlannedResource) -> None:
    name, groups = resource["vpcConnectorName"], resource["securityGroups"]
    state_workloads(plan, resource, _interfaces(resource["arn"], name, resource["subnets"], groups))


def _ingress_connection(plan: Plan, resource: PlannedResource) -> None:
    """Check that a private service is offered to its own account's VPC, whose endpoint is judged as any other is."""
    vpcs = declared(plan, "ec2.Vpc", "id").get(resource["ingressVpcConfiguration"]["vpcId"], ())
    if not any(vpc.account == resource.account for vpc in vpcs):
        raise CannotReadError("it admits a VPC that the plan does not show to be its own account's")


def _list_services(caller: Calls) -> Listed:
    for summary in caller.listed("apprunner list_services", "ServiceSummaryList"):
        service = caller.one("apprunner describe_service", ServiceArn=summary["ServiceArn"])["Service"]
        if service["NetworkConfiguration"].get("IngressConfiguration", {}).get("IsPubliclyAccessible") is not False:
            yield _entrance(service["ServiceArn"], service["ServiceName"])
    for connector in caller.listed("apprunner list_vpc_connectors", "VpcConnectors"):
        if connector.get("Status") != "INACTIVE":
            arn, name = connector["VpcConnectorArn"], connector["VpcConnectorName"]
            yield _interfaces(arn, name, connector["Subnets"], connector.get("SecurityGroups", ()))


_SCALES = Harmless("It only says when to add or remove capacity.")

SERVICE = Service(
    "App Runner",
    {
        "apprunner.Service": Modelled(
            _service,
            id="{arn}",
            arn="apprunner:{region}:{account}:service/{serviceName}/{digest}",
            outputs=lambda made: {"serviceUrl": f"{made['digest']}.{made['region']}.awsapprunner.com"},
            despite=("networkConfiguration.egressConfiguration",),  # Its connector is judged by itself.
        ),
        "apprunner.VpcConnector": Modelled(
            _connector, id="{arn}", arn="apprunner:{region}:{account}:vpcconnector/{vpcConnectorName}/1/{digest}"
        ),
        "apprunner.VpcIngressConnection": Modelled(
            _ingress_connection, despite=("ingressVpcConfiguration.vpcEndpointId",)
        ),
        "apprunner.AutoScalingConfigurationVersion": _SCALES,
        "apprunner.DefaultAutoScalingConfigurationVersion": _SCALES,
        "apprunner.Connection": Harmless("It only lets App Runner read a repository of source code."),
        "apprunner.CustomDomainAssociation": Harmless("It only gives another name to a service, which is judged."),
        "apprunner.Deployment": Harmless("It only deploys a service again."),
        "apprunner.ObservabilityConfiguration": Harmless("It sends traces to X-Ray in the same account."),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    clients=("apprunner",),
    regional=(_list_services,),
    permissions=("apprunner:DescribeService", "apprunner:ListServices", "apprunner:ListVpcConnectors"),
)
