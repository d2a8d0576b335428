"""Amazon Route 53: private zones, their records, and the resolver's rules."""

from collections.abc import Iterator

from bulkhead.services.base.import_ids import repeatable
from bulkhead.services.base.listing import Calls, Listed, single_call
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service


def _zone(plan: Plan, resource: PlannedResource) -> None:
    vpcs = [{"VPCId": vpc["vpcId"]} for vpc in resource["vpcs"] or ()]
    zone = {"Id": resource.id, "Name": resource["name"], "Config": {"PrivateZone": bool(vpcs)}, "VPCs": vpcs}
    plan.add(resource, "HostedZones", zone | {"AuthorizedVPCs": [], "ResourceRecordSets": []}, resource.id)


def _association(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["zoneId"])["VPCs"].append({"VPCId": resource["vpcId"]})


def _authorization(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["zoneId"])["AuthorizedVPCs"].append({"VPCId": resource["vpcId"]})


def _record(plan: Plan, resource: PlannedResource) -> None:
    zone, name = plan.known(resource["zoneId"]), resource["name"]
    name = name if name.rstrip(".").endswith(zone["Name"]) else f"{name}.{zone['Name']}".lstrip(".")
    values = [*(resource["records"] or ()), *(alias["name"] for alias in resource["aliases"] or ())]
    zone["ResourceRecordSets"].append(
        {"Name": name, "Type": resource["type"], "ResourceRecords": [{"Value": value} for value in values]}
    )


def _list_zones(caller: Calls) -> Listed:
    """List the private zones. Text records lose their values, because people keep tokens in them."""
    zones = [
        zone for zone in caller.listed("route53 list_hosted_zones", "HostedZones") if zone["Config"]["PrivateZone"]
    ]
    for zone in zones:
        zone["VPCs"] = caller.one("route53 get_hosted_zone", Id=zone["Id"]).get("VPCs", [])
        by_id = {"HostedZoneId": zone["Id"]}
        zone["AuthorizedVPCs"] = caller.listed("route53 list_vpc_association_authorizations", "VPCs", **by_id)
        zone["ResourceRecordSets"] = [
            record | {"ResourceRecords": []} if record["Type"] in ("TXT", "SPF") else record
            for record in caller.listed("route53 list_resource_record_sets", "ResourceRecordSets", **by_id)
        ]
    yield "HostedZones", zones


def _list_resolver_rules(caller: Calls) -> Listed:
    associations = caller.listed("route53resolver list_resolver_rule_associations", "ResolverRuleAssociations")
    yield "ResolverRuleAssociations", associations
    if associations:
        yield from single_call("route53resolver list_resolver_rules", "ResolverRules")(caller)


def _find_zone(caller: Calls, inputs: Item) -> Iterator[str]:
    for zone in caller.listed("route53 list_hosted_zones", "HostedZones"):
        if (zone["Name"].rstrip("."), zone["Config"].get("Comment")) == (inputs["name"], inputs.get("comment")):
            yield zone["Id"].rpartition("/")[2]


def _find_record(caller: Calls, inputs: Item) -> Iterator[str]:
    for record in caller.listed(
        "route53 list_resource_record_sets", "ResourceRecordSets", HostedZoneId=inputs["zoneId"]
    ):
        if (record["Name"].replace("\\052", "*").rstrip("."), record["Type"]) == (
            inputs["name"].rstrip("."),
            inputs["type"],
        ):
            yield f"{inputs['zoneId']}_{inputs['name']}_{inputs['type']}"


def _find_zone_association(caller: Calls, inputs: Item) -> Iterator[str]:
    zones = caller.one(
        "route53 list_hosted_zones_by_vpc", VPCId=inputs["vpcId"], VPCRegion=caller.region, MaxItems="1000"
    )
    if any(zone["HostedZoneId"].endswith(inputs["zoneId"]) for zone in zones["HostedZoneSummaries"]):
        yield f"{inputs['zoneId']}:{inputs['vpcId']}"


SERVICE = Service(
    "Route 53",
    {
        "route53.Zone": Modelled(
            _zone,
            id="Z{digest}",
            arn="route53:::hostedzone/{id}",
            outputs=lambda made: {"zoneId": made["id"]},
            import_id=_find_zone,
        ),
        "route53.ZoneAssociation": Modelled(_association, import_id=_find_zone_association),
        "route53.VpcAssociationAuthorization": Modelled(_authorization, import_id=repeatable),
        "route53.Record": Modelled(_record, outputs=lambda made: {"fqdn": made["name"]}, import_id=_find_record),
    },
    clients=("route53", "route53resolver"),
    regional=(_list_resolver_rules,),
    worldwide=(_list_zones,),
    keys=("HostedZones", "ResolverRuleAssociations", "ResolverRules"),
)
