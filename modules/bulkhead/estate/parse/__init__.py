"""Build the estate model from AWS's responses. No dict from boto3 gets past this package.

Each module parses one family of responses. They index into items freely: `parse` catches the error from an item of the
wrong shape, and names the file or the call that it came from.
"""

from collections import defaultdict

from bulkhead.errors import InputError
from bulkhead.estate.access import AccessModel
from bulkhead.estate.model import Estate
from bulkhead.estate.network import NetworkModel
from bulkhead.estate.parse import dns, filters, identities, links, organization, resources, transit, vpcs
from bulkhead.estate.parse.interfaces import InterfaceParser
from bulkhead.services import table
from bulkhead.services.base.facts import Doubt
from bulkhead.services.base.responses import FACTS_KEY, Coverage, Gap, Responses


def parse(responses: Responses) -> Estate:
    """Return the estate that the responses describe.

    Raise InputError if an item does not have the shape that AWS gives it.
    """
    try:
        network, access, zones = _network(responses), _access(responses), dns.read(responses)
        facts = [(responses.current.account, fact) for fact in resources.stated(responses)]
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        where = responses.current
        raise InputError(f"{where.origin}: an item of {where.key} is not as AWS writes it ({cause})") from None
    read: dict[str, dict[str, set[str]]] = defaultdict(dict)
    for response in responses.all:
        read[response.account].setdefault(response.region, set()).add(response.key)
    for account, fact in facts:
        if isinstance(fact, Doubt):
            responses.opaque["iam"].add(Gap(account, fact.what, fact.reason))
    return Estate(
        network,
        access,
        zones,
        sorted(set(responses.gaps)),
        dict(responses.opaque),
        dict(read),
        facts,
        responses.unjudged,
        responses.coverage or Coverage(modelled=_count(responses)),
        None if responses.coverage else _services_read(responses),
    )


def _count(responses: Responses) -> int:
    return sum(
        sum(len(item["Facts"]) for item in response.items) if response.key == FACTS_KEY else len(response.items)
        for response in responses.all
    )


def _services_read(responses: Responses) -> list[str]:
    keys = {response.key for response in responses.all}
    names = {service.name for service in table.SERVICES if keys.intersection(service.keys)}
    return sorted(
        names | {str(item["Service"]) for item in responses.items_of(FACTS_KEY) if "Service" in item}, key=str.lower
    )


def _network(responses: Responses) -> NetworkModel:
    prefix_lists = filters.prefix_lists(responses)
    all_vpcs, subnets = vpcs.read(responses, prefix_lists)
    groups = filters.groups(responses, prefix_lists)
    interfaces = InterfaceParser(responses, subnets)
    balancer_groups, host_groups = set[str](), set[str]()
    for interface in interfaces.all.values():
        (balancer_groups if interface.balancer else host_groups).update(interface.groups or ())
    for group in groups.values():
        if vpc := all_vpcs.get(group.vpc_id):
            vpc.groups.append(group.id)
            if group.id in host_groups or group.id not in balancer_groups:
                vpc.host_groups.append(group.id)
    return NetworkModel(
        vpcs=all_vpcs,
        subnets=subnets,
        groups=groups,
        interfaces=list(interfaces.all.values()),
        peerings=links.peerings(responses),
        gateways=links.gateways(responses),
        nat_gateways=interfaces.nat_gateways,
        endpoints=links.endpoints(responses),
        endpoint_services=links.endpoint_services(responses),
        attachments=transit.attachments(responses),
        transit_tables=transit.tables(responses, all_vpcs, prefix_lists),
    )


def _access(responses: Responses) -> AccessModel:
    return AccessModel(
        accounts=organization.accounts(responses),
        identities=identities.read(responses),
        resources=resources.read(responses),
        trails=organization.trails(responses),
        instance_roles=identities.instance_roles(responses),
        issuers=identities.issuers(responses),
        canonical_ids=resources.canonical_ids(responses),
        public_clusters=resources.public_clusters(responses),
    )
