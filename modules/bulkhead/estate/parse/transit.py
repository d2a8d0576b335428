"""Parse the attachments and the route tables of transit gateways."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from bulkhead.estate.network import Route, RouteTable, TransitAttachment, Vpc
from bulkhead.estate.parse import filters, vpcs
from bulkhead.estate.ranges import format_span, prefixes
from bulkhead.services.base.responses import Item, Responses

_WORKING_STATES = ("available", "modifying")


def attachments(responses: Responses) -> dict[tuple[str, str], TransitAttachment]:
    """Return the available attachments, by their gateway's ID and their own."""
    referencing = {
        item["TransitGatewayId"] for item in responses.items_of("TransitGateways") if _references_groups(item)
    }
    found: dict[tuple[str, str], TransitAttachment] = {}
    for item in responses.items_of("TransitGatewayAttachments"):
        key, link = _key(item), item.get("Association") or {}
        table_id = link.get("TransitGatewayRouteTableId") or link.get("TransitGatewayPolicyTableId")
        table = str(table_id) if link.get("State") == "associated" else None
        if item["State"] in _WORKING_STATES and (table or key not in found):
            kind, resource = str(item["ResourceType"]), str(item["ResourceId"])
            found[key] = TransitAttachment(key[1], key[0], kind, resource, table, None, False)
    for item in responses.items_of("TransitGatewayVpcAttachments"):
        if (key := _key(item)) in found:
            references = key[0] in referencing and _references_groups(item)
            any_zone = (item.get("Options") or {}).get("ApplianceModeSupport") == "enable"
            subnets = list(map(str, item["SubnetIds"]))
            found[key] = replace(found[key], subnet_ids=subnets, references_groups=references, any_zone=any_zone)
    for item in responses.items_of("TransitGatewayPeeringAttachments"):
        ends = [str(item[side].get("TransitGatewayId")) for side in ("RequesterTgwInfo", "AccepterTgwInfo")]
        for near, far in (ends, ends[::-1]):
            if (key := (near, item["TransitGatewayAttachmentId"])) in found:
                found[key] = replace(found[key], resource_id=far)
    return found


def _key(item: Item) -> tuple[str, str]:
    return str(item["TransitGatewayId"]), str(item["TransitGatewayAttachmentId"])


def _references_groups(item: Item) -> bool:
    return (item.get("Options") or {}).get("SecurityGroupReferencingSupport") == "enable"


def tables(responses: Responses, all_vpcs: Mapping[str, Vpc], lists: filters.PrefixLists) -> dict[str, RouteTable]:
    """Return the route tables for which both the static and the propagated routes were read."""
    routes: dict[str, list[Route]] = defaultdict(list)
    searched, propagated = set(), set()
    for item in responses.items_of("TransitGatewayPropagations"):
        table = routes[item["TransitGatewayRouteTableId"]]
        propagated.add(item["TransitGatewayRouteTableId"])
        for propagation in item["TransitGatewayRouteTablePropagations"]:
            if propagation["State"] == "enabled" and propagation.get("ResourceId") in all_vpcs:
                ranges = (prefix for part in all_vpcs[propagation["ResourceId"]].addresses for prefix in prefixes(part))
                table += [
                    Route(format_span(prefix), [prefix], str(propagation["TransitGatewayAttachmentId"]))
                    for prefix in ranges
                ]
    for item in responses.items_of("TransitGatewayStaticRoutes"):  # These come last, as a static route wins a tie.
        table = routes[item["TransitGatewayRouteTableId"]]
        searched.add(item["TransitGatewayRouteTableId"])
        if any(entry.get("Type") == "propagated" for entry in item["Routes"]):
            propagated.add(item["TransitGatewayRouteTableId"])
            table.clear()  # The search shows what was really propagated.
        for entry in sorted(item["Routes"], key=lambda entry: entry.get("Type") == "static"):
            if entry.get("State") != "deleted":
                targets = [
                    attachment["TransitGatewayAttachmentId"]
                    for attachment in entry.get("TransitGatewayAttachments") or ()
                ]
                table.append(vpcs.route(entry, str(targets[0]) if targets else "nothing", lists))
        if item.get("AdditionalRoutesAvailable"):
            table.append(Route("more routes than one search returns", None, "nothing"))
    return {
        table_id: RouteTable(table_id, routes[table_id]) for table_id in routes if table_id in searched & propagated
    }
