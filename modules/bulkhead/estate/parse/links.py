"""Parse the ways out of a VPC: peerings, internet gateways and endpoints."""

from bulkhead.estate.network import Endpoint, PeeringConnection
from bulkhead.services.base.responses import Gap, Item, Responses


def peerings(responses: Responses) -> dict[str, PeeringConnection]:
    """Return the peering connections by ID."""
    found = {}
    for item in responses.items_of("VpcPeeringConnections"):
        ends = (item["RequesterVpcInfo"], item["AccepterVpcInfo"])
        accounts = {str(end["VpcId"]): str(end.get("OwnerId") or "") for end in ends}
        peering = PeeringConnection(str(item["VpcPeeringConnectionId"]), str(item["Status"]["Code"]), accounts)
        if peering.id not in found or peering.state == "active":  # Both accounts list it, a moment apart.
            found[peering.id] = peering
    return found


def gateways(responses: Responses) -> dict[str, list[str]]:
    """Return the VPCs that each internet gateway, including egress-only ones, is attached to."""
    return {
        str(item[id_field]): [
            str(attachment["VpcId"])
            for attachment in item.get("Attachments") or ()
            if attachment.get("State") != "detached"
        ]
        for key, id_field in (
            ("InternetGateways", "InternetGatewayId"),
            ("EgressOnlyInternetGateways", "EgressOnlyInternetGatewayId"),
        )
        for item in responses.items_of(key)
    }


def endpoints(responses: Responses) -> dict[str, Endpoint]:
    """Return the VPC endpoints by ID. One of a type that Bulkhead does not model is also recorded as opaque."""
    for item in responses.items_of("VpcEndpoints"):
        if (kind := item.get("VpcEndpointType") or "Gateway") not in ("Gateway", "GatewayLoadBalancer", "Interface"):
            why = f"Bulkhead does not model where an endpoint of type {kind} leads"
            responses.opaque["network"].add(Gap(responses.account_of(item), str(item["VpcEndpointId"]), why))
    found = (
        Endpoint(
            str(item["VpcEndpointId"]),
            str(item["VpcId"]),
            str(item.get("ServiceName")),
            str(item.get("VpcEndpointType") or "Gateway").lower(),
            list(item.get("RouteTableIds") or ()),
            [entry["DnsName"].lower().rstrip(".") for entry in item.get("DnsEntries") or ()],
            item.get("PolicyDocument"),
            is_available(item),
        )
        for item in responses.items_of("VpcEndpoints")
    )
    return {endpoint.id: endpoint for endpoint in found}


def is_available(endpoint: Item) -> bool:
    """Return whether an endpoint carries traffic."""
    return endpoint.get("State", "available").lower() in ("available", "partial")


def endpoint_services(responses: Responses) -> dict[str, list[str]]:
    """Return the load balancers behind each PrivateLink service that the estate offers."""
    return {
        item["ServiceName"]: list(map(str, item.get("NetworkLoadBalancerArns") or ()))
        for item in responses.items_of("ServiceConfigurations")
    }
