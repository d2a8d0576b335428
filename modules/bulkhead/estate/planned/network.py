"""Translate planned VPCs, with their gateways, peerings, routes, network ACLs and security groups."""

from collections.abc import Mapping
from typing import Any

from bulkhead.estate.planned.resources import PlannedResource, ResponseBuilder
from bulkhead.estate.responses import Item

_ROUTE_TARGETS = (
    "gatewayId",
    "natGatewayId",
    "vpcPeeringConnectionId",
    "transitGatewayId",
    "egressOnlyGatewayId",
    "networkInterfaceId",
    "vpcEndpointId",
    "localGatewayId",
    "carrierGatewayId",
    "coreNetworkArn",
)
_ROUTE_DESTINATIONS = ("destinationCidrBlock", "cidrBlock", "destinationIpv6CidrBlock", "ipv6CidrBlock")
_ANYWHERE = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}


def describe(builder: ResponseBuilder) -> None:
    """Add the responses for VPCs and all that routes or filters their traffic."""
    for step in (_vpcs, _links, _routes, _acls, _groups):
        step(builder)


def _vpcs(builder: ResponseBuilder) -> None:
    """Add VPCs and subnets.

    AWS gives each VPC a main route table, a default network ACL and a default security group.
    """
    for resource in builder.take("ec2.Vpc"):
        vpc = {
            "VpcId": resource.id,
            "CidrBlock": resource["cidrBlock"],
            "CidrBlockAssociationSet": [],
            "Tags": resource.tags,
        }
        dns = {
            "EnableDnsSupport": resource["enableDnsSupport"] is not False,
            "EnableDnsHostnames": bool(resource["enableDnsHostnames"]),
        }
        builder.add(resource, "Vpcs", vpc | dns, resource.id)
        _add_table(builder, resource, resource["mainRouteTableId"], resource.id)["Associations"].append({"Main": True})
        everything = {"ruleNo": 100, "action": "allow", "protocol": "-1", "cidrBlock": "0.0.0.0/0"}
        rules = {"ingress": [everything], "egress": [everything]}
        default_acl = _add_acl(builder, resource, resource["defaultNetworkAclId"], resource.id, rules)
        default_acl["IsDefault"] = True
        add_default_group(
            builder,
            resource,
            resource["defaultSecurityGroupId"],
            "default",
            resource.id,
            f"default group of {resource.id}",
        )
    for resource in builder.take("ec2.Subnet"):
        subnet = {
            "SubnetId": resource.id,
            "VpcId": resource["vpcId"],
            "CidrBlock": resource["cidrBlock"],
            "Tags": resource.tags,
        }
        zone = resource["availabilityZoneId"] or resource["availabilityZone"]
        builder.add(
            resource,
            "Subnets",
            subnet | {"AvailabilityZoneId": zone, "MapPublicIpOnLaunch": resource["mapPublicIpOnLaunch"]},
            resource.id,
        )


def _links(builder: ResponseBuilder) -> None:
    for kind, key, id_field in (
        ("ec2.InternetGateway", "InternetGateways", "InternetGatewayId"),
        ("ec2.EgressOnlyInternetGateway", "EgressOnlyInternetGateways", "EgressOnlyInternetGatewayId"),
    ):
        for resource in builder.take(kind):
            builder.add(resource, key, {id_field: resource.id, "Attachments": [{"VpcId": resource["vpcId"]}]})
    for resource in builder.take("ec2.VpcPeeringConnection"):
        peering = {
            "VpcPeeringConnectionId": resource.id,
            "RequesterVpcInfo": {"VpcId": resource["vpcId"], "OwnerId": resource.account},
            "AccepterVpcInfo": {"VpcId": resource["peerVpcId"], "OwnerId": resource["peerOwnerId"] or resource.account},
            "Status": {"Code": "active" if resource["autoAccept"] else "pending-acceptance"},
        }
        builder.add(resource, "VpcPeeringConnections", peering, resource.id)
    for resource, peering in builder.parts("ec2.VpcPeeringConnectionAccepter", "vpcPeeringConnectionId"):
        if resource["autoAccept"]:
            peering["Status"] = {"Code": "active"}


def _add_table(builder: ResponseBuilder, resource: PlannedResource, table_id: str, vpc_id: str) -> Item:
    """Add a route table that has only the local route, and return it."""
    vpc = builder.known(resource, vpc_id)
    local = [{"DestinationCidrBlock": vpc["CidrBlock"], "GatewayId": "local"}] if vpc else []
    table = {"RouteTableId": table_id, "VpcId": vpc_id, "Routes": local, "Associations": []}
    return builder.add(resource, "RouteTables", table, table_id)


def _route(inputs: Mapping[str, Any]) -> Item:
    """Return a route, from a resource of its own or from a block of its table."""

    def first_of(keys: tuple[str, ...]) -> Any:
        return next(filter(None, map(inputs.get, keys)), None)

    return {
        "DestinationCidrBlock": first_of(_ROUTE_DESTINATIONS),
        "DestinationPrefixListId": inputs.get("destinationPrefixListId"),
        "GatewayId": first_of(_ROUTE_TARGETS),
    }


def _routes(builder: ResponseBuilder) -> None:
    for resource in builder.take("ec2.RouteTable"):
        _add_table(builder, resource, resource.id, resource["vpcId"])["Routes"] += map(_route, resource["routes"] or ())
    for resource, table in builder.parts("ec2.Route", "routeTableId"):
        table["Routes"].append(_route(resource.values))
    for resource, table in builder.parts("ec2.RouteTableAssociation", "routeTableId"):
        table["Associations"].append({"SubnetId": resource["subnetId"], "GatewayId": resource["gatewayId"]})


def _acl_entry(inputs: Mapping[str, Any], egress: bool) -> Item:
    return {
        "RuleNumber": inputs.get("ruleNumber") or inputs["ruleNo"],
        "RuleAction": inputs.get("ruleAction") or inputs["action"],
        "Egress": egress,
        "Protocol": inputs["protocol"],
        "CidrBlock": inputs.get("cidrBlock") or inputs["ipv6CidrBlock"],
        "PortRange": {"From": inputs.get("fromPort"), "To": inputs.get("toPort")},
        "IcmpTypeCode": {"Type": inputs.get("icmpType"), "Code": inputs.get("icmpCode")},
    }


def _acl_contents(inputs: Mapping[str, Any]) -> Item:
    return {
        "Entries": [
            _acl_entry(rule, side == "egress") for side in ("ingress", "egress") for rule in inputs.get(side, ())
        ],
        "Associations": [{"SubnetId": subnet_id} for subnet_id in inputs.get("subnetIds", ())],
    }


def _add_acl(
    builder: ResponseBuilder, resource: PlannedResource, acl_id: str, vpc_id: str, inputs: Mapping[str, Any]
) -> Item:
    return builder.add(
        resource, "NetworkAcls", {"NetworkAclId": acl_id, "VpcId": vpc_id, **_acl_contents(inputs)}, acl_id
    )


def _acls(builder: ResponseBuilder) -> None:
    for resource in builder.take("ec2.NetworkAcl"):
        _add_acl(builder, resource, resource.id, resource["vpcId"], resource.values)
    for resource, acl in builder.parts("ec2.DefaultNetworkAcl", "defaultNetworkAclId"):
        acl |= _acl_contents(resource.values)
    for resource, acl in builder.parts("ec2.NetworkAclRule", "networkAclId"):
        acl["Entries"].append(_acl_entry(resource.values, bool(resource["egress"])))
    for resource, acl in builder.parts("ec2.NetworkAclAssociation", "networkAclId"):
        acl["Associations"].append({"SubnetId": resource["subnetId"]})


def add_default_group(
    builder: ResponseBuilder, resource: PlannedResource, group_id: str, name: str, vpc_id: str, *names: str
) -> None:
    """Add a security group that AWS creates by itself. It admits its own members, and lets everything out."""
    itself = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group_id}]}
    group = {"GroupId": group_id, "GroupName": name, "VpcId": vpc_id}
    builder.add(
        resource,
        "SecurityGroups",
        group | {"IpPermissions": [itself], "IpPermissionsEgress": [_ANYWHERE]},
        group_id,
        *names,
    )


def _permission(inputs: Mapping[str, Any], group_id: str) -> Item:
    """Return a security group's permission, from any of the provider's three ways to write a rule."""

    def gathered(*keys: str) -> list[str]:
        values = (inputs[key] for key in keys if key in inputs)
        return [name for value in values for name in (value if isinstance(value, list) else [value])]

    groups = gathered("securityGroups", "sourceSecurityGroupId", "referencedSecurityGroupId")
    return {
        "IpProtocol": inputs.get("ipProtocol") or inputs["protocol"],
        "FromPort": inputs.get("fromPort"),
        "ToPort": inputs.get("toPort"),
        "IpRanges": [{"CidrIp": cidr} for cidr in gathered("cidrBlocks", "cidrIpv4")],
        "Ipv6Ranges": [{"CidrIpv6": cidr} for cidr in gathered("ipv6CidrBlocks", "cidrIpv6")],
        "PrefixListIds": [{"PrefixListId": list_id} for list_id in gathered("prefixListIds", "prefixListId")],
        "UserIdGroupPairs": [
            {"GroupId": peer.rpartition("/")[2]} for peer in groups + [group_id] * bool(inputs.get("self"))
        ],
    }


def _groups(builder: ResponseBuilder) -> None:
    sides = {"ingress": "IpPermissions", "egress": "IpPermissionsEgress"}

    def rules(resource: PlannedResource, group_id: str) -> Item:  # The provider removes AWS's default rules.
        return {key: [_permission(rule, group_id) for rule in resource[side] or ()] for side, key in sides.items()}

    for resource in builder.take("ec2.SecurityGroup"):
        group = {"GroupId": resource.id, "GroupName": resource["name"], "VpcId": resource["vpcId"]}
        builder.add(resource, "SecurityGroups", group | rules(resource, resource.id), resource.id)
    for resource, group in builder.parts("ec2.DefaultSecurityGroup", "vpcId", "default group of "):
        group |= rules(resource, group["GroupId"])
    for kind, side in (
        ("vpc.SecurityGroupIngressRule", "ingress"),
        ("vpc.SecurityGroupEgressRule", "egress"),
        ("ec2.SecurityGroupRule", ""),
    ):
        for resource, group in builder.parts(kind, "securityGroupId"):
            group[sides[side or resource["type"]]].append(_permission(resource.values, group["GroupId"]))
