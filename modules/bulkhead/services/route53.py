"""Amazon Route 53: private zones, their records, and the resolver's rules. Cloud Map's namespaces are zones too."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bulkhead.services.base.facts import Workload
from bulkhead.services.base.import_ids import repeatable
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed, single_call
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service


def _add_zone(plan: Plan, resource: PlannedResource, zone_id: str, vpc_ids: Sequence[str]) -> None:
    zone = {
        "Id": zone_id,
        "OwnerId": resource.account,
        # The name of a public zone decides nothing, so it may be unknown.
        "Name": (resource["name"] if vpc_ids else resource.name).lower().rstrip("."),
        "Config": {"PrivateZone": bool(vpc_ids)},
        "VPCs": [{"VPCId": vpc_id} for vpc_id in vpc_ids if plan.find(vpc_id)],
        "AuthorizedVPCs": [],
        "ResourceRecordSets": [],
    }
    plan.add(resource, "HostedZones", zone, zone_id)
    for vpc_id in vpc_ids:
        plan.known(vpc_id)


def _zone(plan: Plan, resource: PlannedResource) -> None:
    _add_zone(plan, resource, resource.id, [vpc["vpcId"] for vpc in resource["vpcs"] or ()])


def _zone_outputs(made: Item) -> Item:
    servers = [f"ns-{number}.{made['digest']}.awsdns.example" for number in range(4)]
    return {"zoneId": made["id"], "nameServers": servers, "primaryNameServer": servers[0]}


def _namespace(plan: Plan, resource: PlannedResource) -> None:
    _add_zone(plan, resource, resource["hostedZone"], [resource["vpc"]])


def _association(plan: Plan, resource: PlannedResource) -> None:
    zone = plan.known(resource["zoneId"])
    if resource.account == zone["OwnerId"]:  # Otherwise the VPC is another account's, whether or not the plan has it.
        plan.known(resource["vpcId"])
    zone["VPCs"].append({"VPCId": resource["vpcId"]})


def _authorization(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["zoneId"])["AuthorizedVPCs"].append({"VPCId": plan.known(resource["vpcId"])["VpcId"]})


def _private_zone(plan: Plan, resource: PlannedResource) -> Item | None:
    """Return the zone of a resource's records if they are judged. A record itself lets nobody in."""
    zone = plan.find(resource["zoneId"])
    return zone if zone and zone["Config"]["PrivateZone"] else None


def _add_record(zone: Item, name: str, kind: str, answers: Iterable[str]) -> None:
    """Add a record. An unknown answer stays as its text, which is never the one that a lab expects."""
    name = name.lower().rstrip(".")
    name = name if f".{name}".endswith(f".{zone['Name']}") else f"{name}.{zone['Name']}".lstrip(".")
    values = [] if kind in ("TXT", "SPF") else [{"Value": answer} for answer in answers]
    zone["ResourceRecordSets"].append({"Name": name, "Type": kind, "ResourceRecords": values})


def _record(plan: Plan, resource: PlannedResource) -> None:
    if zone := _private_zone(plan, resource):
        answers = (*values_at(resource.inputs, "records"), *values_at(resource.inputs, "aliases.name"))
        _add_record(zone, resource["name"], resource["type"], answers)


def _exclusive_records(plan: Plan, resource: PlannedResource) -> None:
    if zone := _private_zone(plan, resource):
        declared = {(record["Name"], record["Type"]) for record in zone["ResourceRecordSets"]}
        start = len(zone["ResourceRecordSets"])
        for record in resource["resourceRecordSets"] or ():
            answers = (*values_at(record, "resourceRecords.value"), *values_at(record, "aliasTarget.dnsName"))
            _add_record(zone, record["name"], record["type"], answers)
        if declared - {(record["Name"], record["Type"]) for record in zone["ResourceRecordSets"][start:]}:
            raise CannotReadError("it removes a record that another resource of the plan makes, and either may win")


def _resolver_endpoint(plan: Plan, resource: PlannedResource) -> None:
    subnet_ids = list(dict.fromkeys(address["subnetId"] for address in resource["ipAddresses"]))
    plan.state(resource, Workload(resource["arn"], resource["name"], subnet_ids, resource["securityGroupIds"]))


def _resolver_rule(plan: Plan, resource: PlannedResource) -> None:
    rule = {"Id": resource.id, "RuleType": resource["ruleType"], "DomainName": resource["domainName"]}
    plan.add(resource, "ResolverRules", rule, resource.id)


def _rule_association(plan: Plan, resource: PlannedResource) -> None:
    rule, vpc = plan.known(resource["resolverRuleId"]), plan.known(resource["vpcId"])
    plan.add(resource, "ResolverRuleAssociations", {"ResolverRuleId": rule["Id"], "VPCId": vpc["VpcId"]})


def _profile(plan: Plan, resource: PlannedResource) -> None:
    plan.remember({"OwnerId": resource.account}, resource.id)


def _part_of_profile(plan: Plan, resource: PlannedResource) -> None:
    """Accept what stays in one account. Through a shared profile, one account's zones resolve in another's VPCs."""
    owners = {plan.known(resource["profileId"])["OwnerId"], *str(resource["resourceArn"]).split(":")[4:5]}
    if owners - {resource.account, ""}:
        raise CannotReadError(
            "it joins two accounts through a Route 53 profile, whose zones and rules are not followed"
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


_FILTERS_QUERIES = Harmless("It is part of DNS Firewall, which only filters the queries of a VPC that asks for it.")
_SIGNS = Harmless("It only signs DNS answers, or checks their signatures.")
_CHOOSES_ANSWERS = "It only chooses between the answers of a public zone."
_REGISTRY = "It is part of a registry of names, which carries no packet."

SERVICE = Service(
    "Route 53",
    {
        "route53.Zone": Modelled(
            _zone,
            # A public zone's name servers are lost with it. All that a private zone has is in the program.
            holds_data_without="vpcs",
            id="Z{digest}",
            arn="route53:::hostedzone/{id}",
            outputs=_zone_outputs,
            import_id=_find_zone,
            despite=("vpcs.vpcRegion",),
        ),
        "servicediscovery.PrivateDnsNamespace": Modelled(
            _namespace,
            id="ns-{digest}",
            arn="servicediscovery:{region}:{account}:namespace/{id}",
            outputs=lambda made: {"hostedZone": f"Z{made['digest']}"},
        ),
        "route53.ZoneAssociation": Modelled(_association, import_id=_find_zone_association, despite=("vpcRegion",)),
        "route53.VpcAssociationAuthorization": Modelled(_authorization, import_id=repeatable, despite=("vpcRegion",)),
        "route53.Record": Modelled(
            _record,
            outputs=lambda made: {"fqdn": made["name"]},
            import_id=_find_record,
            # These choose between answers, all of which are judged.
            despite=(
                "cidrRoutingPolicy",
                "failoverRoutingPolicies",
                "geolocationRoutingPolicies",
                "geoproximityRoutingPolicy",
                "latencyRoutingPolicies",
                "multivalueAnswerRoutingPolicy",
                "weightedRoutingPolicies",
            ),
        ),
        "route53.RecordsExclusive": Modelled(
            _exclusive_records,
            despite=("resourceRecordSets.cidrRoutingConfig", "resourceRecordSets.trafficPolicyInstanceId"),
        ),
        "route53.ResolverEndpoint": Modelled(
            _resolver_endpoint, id="rslvr-in-{digest}", arn="route53resolver:{region}:{account}:resolver-endpoint/{id}"
        ),
        "route53.ResolverRule": Modelled(
            _resolver_rule, id="rslvr-rr-{digest}", arn="route53resolver:{region}:{account}:resolver-rule/{id}"
        ),
        "route53.ResolverRuleAssociation": Modelled(_rule_association),
        "route53.ProfilesProfile": Modelled(
            _profile, id="rp-{digest}", arn="route53profiles:{region}:{account}:profile/{id}"
        ),
        "route53.ProfilesAssociation": Modelled(_part_of_profile),
        "route53.ProfilesResourceAssociation": Modelled(_part_of_profile),
        "route53.ResolverConfig": Harmless("It only says whether a VPC answers reverse lookups by itself."),
        "route53.ResolverDnsSecConfig": _SIGNS,
        "route53.HostedZoneDnsSec": _SIGNS,
        "route53.KeySigningKey": _SIGNS,
        "route53.ResolverFirewallConfig": _FILTERS_QUERIES,
        "route53.ResolverFirewallDomainList": _FILTERS_QUERIES,
        "route53.ResolverFirewallRule": _FILTERS_QUERIES,
        "route53.ResolverFirewallRuleGroup": replace(
            _FILTERS_QUERIES, id="rslvr-frg-{digest}", arn="route53resolver:{region}:{account}:firewall-rule-group/{id}"
        ),
        "route53.ResolverFirewallRuleGroupAssociation": replace(_FILTERS_QUERIES, despite=("vpcId",)),
        "route53.CidrCollection": Harmless(_CHOOSES_ANSWERS),
        "route53.CidrLocation": Harmless(_CHOOSES_ANSWERS, despite=("cidrBlocks", "cidrCollectionId")),
        "route53.TrafficPolicy": Harmless(_CHOOSES_ANSWERS),
        "route53.TrafficPolicyInstance": Harmless(
            _CHOOSES_ANSWERS, despite=("trafficPolicyId", "trafficPolicyVersion")
        ),
        "route53.DelegationSet": Harmless("It only reserves name servers for public zones."),
        "route53.HealthCheck": Harmless("It only probes an address that is already public, or watches an alarm."),
        "route53.QueryLog": Harmless("It logs the queries of a public zone to a log group of the same account."),
        "servicediscovery.HttpNamespace": Harmless(_REGISTRY, id="ns-{digest}"),
        "servicediscovery.PublicDnsNamespace": Harmless(_REGISTRY, id="ns-{digest}"),
        "servicediscovery.Service": Harmless(_REGISTRY, id="srv-{digest}", despite=("dnsConfig.routingPolicy",)),
        "servicediscovery.Instance": Harmless(_REGISTRY),
    },
    after=("VPC",),
    clients=("route53", "route53resolver"),
    regional=(_list_resolver_rules,),
    worldwide=(_list_zones,),
    keys=("HostedZones", "ResolverRuleAssociations", "ResolverRules"),
)
