"""Find what still refers to a tenant that has been removed."""

import json
from collections.abc import Iterator

from bulkhead.services.base.responses import Item, Responses


def find(tenant: str, account: str, cloud: Responses) -> Iterator[str]:
    """Yield a description of each item in the other accounts that still refers to the tenant or to its account.

    The organisation's list of accounts does not count, and neither does a deleted peering.
    """
    active = {
        peering["VpcPeeringConnectionId"]
        for peering in cloud.items_of("VpcPeeringConnections")
        if peering["Status"]["Code"] == "active"
    }
    vpcs = {vpc["VpcId"] for vpc in cloud.items_of("Vpcs")}
    for response in cloud.all:
        if response.key == "OrganizationTree" or response.account == account:
            continue
        for item in response.items:
            if response.key == "VpcPeeringConnections" and item["VpcPeeringConnectionId"] not in active:
                continue
            text = json.dumps(item, default=str)
            named = account in text or f"/tenants/{tenant}/" in text or f'"bulkhead:owner", "Value": "{tenant}"' in text
            if named or _dangles(item, active, vpcs):
                name = next(
                    (str(value) for key, value in item.items() if key.lower().endswith(("id", "arn", "name"))), ""
                )
                yield f"{response.key} {name} in the account {response.account}"


def _dangles(item: Item, peerings: set[str], vpcs: set[str]) -> bool:
    """Return whether the item has a route to a peering that is gone, or links a zone to a VPC that is gone."""
    routes = (route.get("VpcPeeringConnectionId") for route in item.get("Routes", ()))
    guests = (vpc["VPCId"] for key in ("VPCs", "AuthorizedVPCs") for vpc in item.get(key, ()))
    return any(peering_id and peering_id not in peerings for peering_id in routes) or any(
        vpc_id not in vpcs for vpc_id in guests
    )
