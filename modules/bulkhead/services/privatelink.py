"""AWS PrivateLink: VPC endpoints, and the services behind them."""

from bulkhead.services.base.import_ids import by_name_tag
from bulkhead.services.base.listing import single_call
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service
from bulkhead.services.vpc_filters import groups_or_default


def _endpoint(plan: Plan, resource: PlannedResource) -> None:
    subnets = resource["subnetIds"] or []
    groups = groups_or_default(plan, resource["securityGroupIds"], subnets[0]) if subnets else []
    endpoint = {
        "VpcEndpointId": resource.id,
        "VpcId": resource["vpcId"],
        "ServiceName": resource["serviceName"],
        "VpcEndpointType": resource["vpcEndpointType"],
        "SubnetIds": subnets,
        "RouteTableIds": resource["routeTableIds"],
        "Groups": [{"GroupId": group_id} for group_id in groups],
        "DnsEntries": [{"DnsName": entry["dnsName"]} for entry in resource["dnsEntries"]],
        "PolicyDocument": resource["policy"],
        "Tags": resource.tags,
    }
    plan.add(resource, "VpcEndpoints", endpoint)


def _endpoint_outputs(made: Item) -> Item:
    return {"dnsEntries": [{"dnsName": f"{made['id']}.{made['region']}.vpce.amazonaws.com", "hostedZoneId": "ZVPCE"}]}


SERVICE = Service(
    "PrivateLink",
    {
        "ec2.VpcEndpoint": Modelled(
            _endpoint,
            id="vpce-{digest}",
            arn="ec2:{region}:{account}:vpc-endpoint/{id}",
            outputs=_endpoint_outputs,
            import_id=by_name_tag("describe_vpc_endpoints", "VpcEndpoints", "VpcEndpointId"),
        ),
    },
    after=("VPC filters",),
    bears_on_the_network=True,
    clients=("ec2",),
    regional=(
        single_call("ec2 describe_vpc_endpoints", "VpcEndpoints"),
        single_call("ec2 describe_vpc_endpoint_service_configurations", "ServiceConfigurations"),
    ),
    keys=("ServiceConfigurations", "VpcEndpoints"),
)
