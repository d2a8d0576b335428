"""AWS Transit Gateway: gateways, their attachments, and the route tables that join or separate those.

Every attachment of a plan counts as accepted. If the plan does not accept it, the gateway's owner still can.
"""

from functools import partial

from bulkhead.services.base.listing import Calls, Listed, single_call
from bulkhead.services.base.network import checked_range, refuse_if_only_read
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

_TABLE_ID, _ATTACHMENT_ID = "TransitGatewayRouteTableId", "TransitGatewayAttachmentId"
_ATTACHMENT_ARN = "ec2:{region}:{account}:transit-gateway-attachment/{id}"


def _add_table(plan: Plan, resource: PlannedResource, table_id: str, gateway_id: str) -> None:
    """Add an empty route table. One item serves as both responses, that of its routes and that of its propagations."""
    if not plan.find(table_id):  # In a state, a gateway's default table may be a resource too.
        table = {
            _TABLE_ID: table_id,
            "TransitGatewayId": gateway_id,
            "Routes": [],
            "TransitGatewayRouteTablePropagations": [],
        }
        plan.add(resource, "TransitGatewayStaticRoutes", table, table_id)
        plan.add(resource, "TransitGatewayPropagations", table)


def _gateway(plan: Plan, resource: PlannedResource) -> None:
    refuse_if_only_read(resource, "its attachments and its routes")
    options = {"SecurityGroupReferencingSupport": resource["securityGroupReferencingSupport"]}
    for option, switch, table in (
        ("AssociationDefaultRouteTableId", "defaultRouteTableAssociation", "associationDefaultRouteTableId"),
        ("PropagationDefaultRouteTableId", "defaultRouteTablePropagation", "propagationDefaultRouteTableId"),
    ):
        options[option] = None if resource[switch] == "disable" else resource[table]
        if options[option]:
            _add_table(plan, resource, options[option], resource.id)
    gateway = {"TransitGatewayId": resource.id, "OwnerId": resource.account, "Options": options}
    plan.add(resource, "TransitGateways", gateway, resource.id)


def _gateway_outputs(made: Item) -> Item:
    table_id = f"tgw-rtb-{made['digest']}"
    defaults = {"associationDefaultRouteTableId": table_id, "propagationDefaultRouteTableId": table_id}
    return defaults | {"ownerId": made["account"]}


def _table(plan: Plan, resource: PlannedResource) -> None:
    _add_table(plan, resource, resource.id, plan.known(resource["transitGatewayId"])["TransitGatewayId"])


def _attach(plan: Plan, resource: PlannedResource, gateway: Item, kind: str, far_id: str) -> Item:
    """Add one gateway's side of an attachment, associated with the default route table if the gateway has one."""
    attachment = {
        "TransitGatewayId": gateway["TransitGatewayId"],
        _ATTACHMENT_ID: resource.id,
        "State": "available",
        "ResourceType": kind,
        "ResourceId": far_id,
    }
    _associate(attachment, gateway["Options"]["AssociationDefaultRouteTableId"])
    plan.remember(attachment, f"an attachment of {gateway['TransitGatewayId']}")
    names = (resource.id, f"at {gateway['TransitGatewayId']} the attachment {resource.id}")
    return plan.add(resource, "TransitGatewayAttachments", attachment, *names)


def _associate(attachment: Item, table_id: str | None) -> None:
    attachment["Association"] = {_TABLE_ID: table_id, "State": "associated"} if table_id else None


def _propagate(table: Item, attachment: Item) -> Item:
    propagation = {_ATTACHMENT_ID: attachment[_ATTACHMENT_ID], "ResourceId": attachment["ResourceId"]}
    propagation["State"] = "enabled"
    table["TransitGatewayRouteTablePropagations"].append(propagation)
    return propagation


def _vpc_attachment(plan: Plan, resource: PlannedResource) -> None:
    gateway, vpc_id = plan.known(resource["transitGatewayId"]), plan.known(resource["vpcId"])["VpcId"]
    details = {
        "TransitGatewayId": gateway["TransitGatewayId"],
        _ATTACHMENT_ID: resource.id,
        "SubnetIds": [plan.known(subnet_id)["SubnetId"] for subnet_id in resource["subnetIds"]],
        "Options": {
            "ApplianceModeSupport": resource["applianceModeSupport"],
            "SecurityGroupReferencingSupport": resource["securityGroupReferencingSupport"] or "enable",
        },
    }
    plan.add(resource, "TransitGatewayVpcAttachments", details)
    attachment = _attach(plan, resource, gateway, "vpc", vpc_id)
    if table_id := gateway["Options"]["PropagationDefaultRouteTableId"]:
        plan.remember(_propagate(plan.known(table_id), attachment), f"the default propagation of {resource.id}")
    if resource.account == gateway["OwnerId"]:  # The provider ignores these settings where the gateway is shared.
        _leave_default_tables(plan, resource, attachment)


def _vpc_accepter(plan: Plan, resource: PlannedResource) -> None:
    _leave_default_tables(plan, resource, plan.known(resource["transitGatewayAttachmentId"]))


def _leave_default_tables(plan: Plan, resource: PlannedResource, attachment: Item) -> None:
    if resource["transitGatewayDefaultRouteTableAssociation"] is False:
        _associate(attachment, None)
    propagation = plan.find(f"the default propagation of {attachment[_ATTACHMENT_ID]}")
    if propagation and resource["transitGatewayDefaultRouteTablePropagation"] is False:
        propagation["State"] = "disabled"


def _peering(plan: Plan, resource: PlannedResource) -> None:
    near, far = plan.known(resource["transitGatewayId"]), plan.known(resource["peerTransitGatewayId"])
    _attach(plan, resource, near, "peering", far["TransitGatewayId"])
    _attach(plan, resource, far, "peering", near["TransitGatewayId"])


def _peering_accepter(plan: Plan, resource: PlannedResource) -> None:
    """Make sure that the peering is in the plan, where it is judged."""
    plan.known(resource["transitGatewayAttachmentId"])


def _table_and_attachment(plan: Plan, resource: PlannedResource) -> tuple[Item, Item]:
    """Return the route table that a resource names, and the side of its attachment that is at that table's gateway."""
    table = plan.known(resource["transitGatewayRouteTableId"])
    attachment_id = plan.known(resource["transitGatewayAttachmentId"])[_ATTACHMENT_ID]
    return table, plan.known(f"at {table['TransitGatewayId']} the attachment {attachment_id}")


def _association(plan: Plan, resource: PlannedResource) -> None:
    table, attachment = _table_and_attachment(plan, resource)
    former, was_explicit = (attachment["Association"] or table)[_TABLE_ID], attachment.get("Explicit")
    _associate(attachment, table[_TABLE_ID])
    attachment["Explicit"] = True
    if former != table[_TABLE_ID] and (was_explicit or not resource["replaceExistingAssociation"]):
        raise CannotReadError("its attachment is associated with another route table too, which may stay in effect")


def _propagation(plan: Plan, resource: PlannedResource) -> None:
    _propagate(*_table_and_attachment(plan, resource))


def _route(plan: Plan, resource: PlannedResource) -> None:
    list_id = resource["prefixListId"]
    route: Item = {"Type": "static", "PrefixListId": list_id}
    if not list_id:
        route["DestinationCidrBlock"] = checked_range(resource["destinationCidrBlock"])
    if resource["blackhole"]:
        plan.known(resource["transitGatewayRouteTableId"])["Routes"].append(route | {"State": "blackhole"})
    else:
        table, attachment = _table_and_attachment(plan, resource)
        target = {_ATTACHMENT_ID: attachment[_ATTACHMENT_ID]}
        table["Routes"].append(route | {"State": "active", "TransitGatewayAttachments": [target]})


def _new_default(plan: Plan, resource: PlannedResource, option: str) -> None:
    """Change a default route table. Only the attachments that are made afterwards take the new one."""
    gateway = plan.known(resource["transitGatewayId"])
    changes = gateway["Options"][option] != resource["transitGatewayRouteTableId"]
    if changes and plan.find(f"an attachment of {resource['transitGatewayId']}"):
        raise CannotReadError("which attachments take this route table depends on the order in which they are made")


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


_TUNNEL = Unmodelled("let an appliance announce any route to a transit gateway, over BGP")
_MULTICAST = Unmodelled("carry multicast between the VPCs of a transit gateway, past its route tables")

SERVICE = Service(
    "Transit Gateway",
    {
        "ec2transitgateway.TransitGateway": Modelled(
            _gateway,
            id="tgw-{digest}",
            arn="ec2:{region}:{account}:transit-gateway/{id}",
            outputs=_gateway_outputs,
            # Every attachment counts as accepted, and only a Connect peer uses the gateway's own ranges.
            despite=("autoAcceptSharedAttachments", "transitGatewayCidrBlocks"),
        ),
        "ec2transitgateway.RouteTable": Modelled(
            _table, id="tgw-rtb-{digest}", arn="ec2:{region}:{account}:transit-gateway-route-table/{id}"
        ),
        "ec2transitgateway.VpcAttachment": Modelled(_vpc_attachment, id="tgw-attach-{digest}", arn=_ATTACHMENT_ARN),
        "ec2transitgateway.VpcAttachmentAccepter": Modelled(_vpc_accepter, id="{transitGatewayAttachmentId}"),
        "ec2transitgateway.PeeringAttachment": Modelled(
            _peering,
            id="tgw-attach-{digest}",
            arn=_ATTACHMENT_ARN,
            despite=("peerAccountId",),  # The peer's gateway must be in the plan, which says whose it is.
            only_if={"options.dynamicRouting": ("disable",)},
        ),
        "ec2transitgateway.PeeringAttachmentAccepter": Modelled(_peering_accepter, id="{transitGatewayAttachmentId}"),
        "ec2transitgateway.RouteTableAssociation": Modelled(_association),
        "ec2transitgateway.RouteTablePropagation": Modelled(_propagation),
        # Of two routes for one range the later wins, and on AWS a static route beats a prefix list.
        "ec2transitgateway.PrefixListReference": Modelled(_route),
        "ec2transitgateway.Route": Modelled(_route),
        "ec2transitgateway.DefaultRouteTableAssociation": Modelled(
            partial(_new_default, option="AssociationDefaultRouteTableId")
        ),
        "ec2transitgateway.DefaultRouteTablePropagation": Modelled(
            partial(_new_default, option="PropagationDefaultRouteTableId")
        ),
        "ec2transitgateway.Connect": _TUNNEL,
        "ec2transitgateway.ConnectPeer": _TUNNEL,
        "ec2transitgateway.MulticastDomain": _MULTICAST,
        "ec2transitgateway.MulticastDomainAssociation": _MULTICAST,
        "ec2transitgateway.MulticastGroupMember": _MULTICAST,
        "ec2transitgateway.MulticastGroupSource": _MULTICAST,
        "ec2transitgateway.PolicyTable": Harmless("It routes nothing until an attachment is associated with it."),
        "ec2transitgateway.PolicyTableAssociation": Unmodelled("route an attachment by a policy of Cloud WAN"),
        "ec2transitgateway.MeteringPolicy": Harmless("It only says who pays for traffic."),
        "ec2transitgateway.MeteringPolicyEntry": Harmless(
            "It only says who pays for traffic.",
            despite=(
                "destinationCidrBlock",
                "destinationPortRange",
                "destinationTransitGatewayAttachmentId",
                "destinationTransitGatewayAttachmentType",
                "meteredAccount",
                "policyRuleNumber",
                "sourceCidrBlock",
                "transitGatewayMeteringPolicyId",
            ),
        ),
        "ec2transitgateway.InstanceState": Harmless("It starts or stops a host, which is judged as if it ran."),
    },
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
