"""AWS Transit Gateway."""

from bulkhead.services.base.listing import Calls, Listed, single_call
from bulkhead.services.base.types import Service


def _list_gateways(caller: Calls) -> Listed:
    gateways = caller.listed("ec2 describe_transit_gateways", "TransitGateways")
    yield "TransitGateways", gateways
    attachments = caller.listed("ec2 describe_transit_gateway_attachments", "TransitGatewayAttachments")
    yield "TransitGatewayAttachments", attachments
    if not (gateways or attachments):
        return
    yield from single_call("ec2 describe_transit_gateway_vpc_attachments", "TransitGatewayVpcAttachments")(caller)
    yield from single_call("ec2 describe_transit_gateway_peering_attachments", "TransitGatewayPeeringAttachments")(
        caller
    )
    routes, propagations = [], []
    for table in caller.listed("ec2 describe_transit_gateway_route_tables", "TransitGatewayRouteTables"):
        if table["State"] == "available":
            by_id = {"TransitGatewayRouteTableId": table["TransitGatewayRouteTableId"]}
            in_effect = [{"Name": "state", "Values": ["active", "blackhole"]}]
            routes.append(by_id | caller.one("ec2 search_transit_gateway_routes", Filters=in_effect, **by_id))
            propagations.append(by_id | caller.pages("ec2 get_transit_gateway_route_table_propagations", **by_id))
    yield "TransitGatewayStaticRoutes", routes
    yield "TransitGatewayPropagations", propagations


SERVICE = Service(
    "Transit Gateway",
    {},
    after=("VPC filters",),
    bears_on_the_network=True,
    clients=("ec2",),
    regional=(_list_gateways,),
    keys=(
        "TransitGatewayAttachments",
        "TransitGatewayPeeringAttachments",
        "TransitGatewayPropagations",
        "TransitGatewayStaticRoutes",
        "TransitGatewayVpcAttachments",
        "TransitGateways",
    ),
)
