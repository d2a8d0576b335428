"""AWS PrivateLink: VPC endpoints, and the services behind them."""

from bulkhead.services.base.facts import Share
from bulkhead.services.base.import_ids import by_name_tag
from bulkhead.services.base.listing import Calls, Listed, account_of, single_call
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

_SOMEBODYS_SERVICE = "com.amazonaws.vpce."
# AWS's ranges for S3 and DynamoDB are in no VPC, so this range for documentation can stand for them.
_GATEWAY_SERVICE_RANGE = "192.0.2.0/24"


def _share(service_arn: str, principal: str) -> Share:
    return Share(service_arn, principal, "its allowed principals")


def _service(plan: Plan, resource: PlannedResource) -> None:
    """Add an endpoint service. A principal counts even if it must be accepted, as no plan shows an acceptance."""
    balancers = resource["networkLoadBalancerArns"] or []
    service = {"ServiceName": resource["serviceName"], "NetworkLoadBalancerArns": balancers, "Arn": resource["arn"]}
    plan.add(resource, "ServiceConfigurations", service, resource.id, resource["serviceName"])
    plan.state(resource, *(_share(service["Arn"], principal) for principal in resource["allowedPrincipals"] or ()))
    for arn in balancers:
        plan.known(arn)


def _allowed_principal(plan: Plan, resource: PlannedResource) -> None:
    service_id = resource["vpcEndpointServiceId"]
    arn = f"arn:aws:ec2:{resource.region}:{resource.account}:vpc-endpoint-service/{service_id}"
    plan.state(resource, _share(arn, resource["principalArn"]))


def _connection_accepter(plan: Plan, resource: PlannedResource) -> None:
    """Make sure that the endpoint is in the plan, where its owner and what it carries are judged."""
    plan.known(resource["vpcEndpointId"])


def _endpoint(plan: Plan, resource: PlannedResource) -> None:
    vpc_id, service_name = plan.known(resource["vpcId"])["VpcId"], resource["serviceName"]
    kind, groups = resource["vpcEndpointType"] or "Gateway", resource["securityGroupIds"]
    if kind == "Interface" and not groups:
        groups = [plan.known(f"the default group of {vpc_id}")["GroupId"]]
    subnet_ids = [
        *(resource["subnetIds"] or ()),
        *(part["subnetId"] for part in resource["subnetConfigurations"] or ()),
    ]
    endpoint = {
        "VpcEndpointId": resource.id,
        "VpcId": vpc_id,
        "ServiceName": service_name,
        "VpcEndpointType": kind,
        "SubnetIds": [plan.known(subnet_id)["SubnetId"] for subnet_id in dict.fromkeys(subnet_ids)],
        "RouteTableIds": list(resource["routeTableIds"] or ()),
        "Groups": [{"GroupId": group_id} for group_id in groups or ()],
        "DnsEntries": [{"DnsName": entry["dnsName"]} for entry in resource["dnsEntries"] or ()],
        "PolicyDocument": resource["policy"],
        "Tags": resource.tags,
    }
    plan.add(resource, "VpcEndpoints", endpoint, resource.id)
    if kind == "Gateway" and not plan.find(resource["prefixListId"]):
        addresses = {"PrefixListId": resource["prefixListId"], "Cidrs": [_GATEWAY_SERVICE_RANGE]}
        plan.add(resource, "PrefixLists", addresses, resource["prefixListId"])
    if str(service_name).startswith(_SOMEBODYS_SERVICE) and not plan.find(service_name):
        raise CannotReadError("it leads to an endpoint service that is not in the plan, whose owner is not known")


def _endpoint_outputs(made: Item) -> Item:
    name = f"{made['id']}.{made['region']}.vpce.amazonaws.com"
    return {"dnsEntries": [{"dnsName": name, "hostedZoneId": "ZVPCE"}], "prefixListId": f"pl-{made['digest']}"}


def _policy(plan: Plan, resource: PlannedResource) -> None:
    endpoint = plan.known(resource["vpcEndpointId"])
    if endpoint["PolicyDocument"] not in (None, resource["policy"]):
        raise CannotReadError("another resource gives its endpoint a different policy, and either may win")
    endpoint["PolicyDocument"] = resource["policy"]


def _table_association(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["vpcEndpointId"])["RouteTableIds"].append(resource["routeTableId"])


def _subnet_association(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["vpcEndpointId"])["SubnetIds"].append(plan.known(resource["subnetId"])["SubnetId"])


def _group_association(plan: Plan, resource: PlannedResource) -> None:
    endpoint = plan.known(resource["vpcEndpointId"])
    if resource["replaceDefaultAssociation"]:
        default = plan.known(f"the default group of {endpoint['VpcId']}")["GroupId"]
        endpoint["Groups"] = [group for group in endpoint["Groups"] if group["GroupId"] != default]
    endpoint["Groups"].append({"GroupId": resource["securityGroupId"]})


def _list_services(caller: Calls) -> Listed:
    services = caller.listed("ec2 describe_vpc_endpoint_service_configurations", "ServiceConfigurations")
    yield "ServiceConfigurations", services
    account = account_of(caller) if services else ""
    for service_id in (service["ServiceId"] for service in services):
        arn = f"arn:aws:ec2:{caller.region}:{account}:vpc-endpoint-service/{service_id}"
        allowed = caller.listed(
            "ec2 describe_vpc_endpoint_service_permissions", "AllowedPrincipals", ServiceId=service_id
        )
        yield from (_share(arn, entry["Principal"]) for entry in allowed)


SERVICE = Service(
    "PrivateLink",
    {
        "ec2.VpcEndpointService": Modelled(
            _service,
            id="vpce-svc-{digest}",
            arn="ec2:{region}:{account}:vpc-endpoint-service/{id}",
            outputs=lambda made: {"serviceName": f"{_SOMEBODYS_SERVICE}{made['region']}.{made['id']}"},
        ),
        "ec2.VpcEndpointServiceAllowedPrinciple": Modelled(_allowed_principal),
        "ec2.VpcEndpoint": Modelled(
            _endpoint,
            id="vpce-{digest}",
            arn="ec2:{region}:{account}:vpc-endpoint/{id}",
            outputs=_endpoint_outputs,
            import_id=by_name_tag("describe_vpc_endpoints", "VpcEndpoints", "VpcEndpointId"),
            despite=("serviceNetworkArn",),  # An endpoint of that type is undecided, in a plan as in a cloud.
        ),
        "ec2.VpcEndpointConnectionAccepter": Modelled(_connection_accepter, despite=("vpcEndpointServiceId",)),
        "ec2.VpcEndpointPolicy": Modelled(_policy),
        "ec2.VpcEndpointRouteTableAssociation": Modelled(_table_association),
        "ec2.VpcEndpointSubnetAssociation": Modelled(_subnet_association),
        "ec2.SecurityGroupAssociation": Modelled(_group_association),
        "ec2.VpcEndpointConnectionNotification": Harmless(
            "It only tells a topic when a connection changes.", despite=("vpcEndpointId", "vpcEndpointServiceId")
        ),
        "vpc.EndpointPrivateDns": Harmless(
            "It only makes a service's name resolve to an endpoint, in that endpoint's own VPC.",
            despite=("vpcEndpointId",),
        ),
        "vpc.EndpointServicePrivateDnsVerification": Harmless("It only proves who owns a domain."),
    },
    after=("VPC filters", "VPC routing", "Elastic Load Balancing"),
    bears_on_the_network=True,
    clients=("ec2",),
    regional=(single_call("ec2 describe_vpc_endpoints", "VpcEndpoints"), _list_services),
    keys=("ServiceConfigurations", "VpcEndpoints"),
)
