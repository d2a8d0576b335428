"""The translation of VPCs into namespaces: a router for each VPC, and a namespace for each network interface.

An interface is linked only to its VPC's router. A packet from an interface is routed by its subnet's table. One from a
peering or a gateway is routed by the main table, which knows only the VPC's own interfaces. So, as on AWS, a VPC never
forwards a packet from one peer to another.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator

from bulkhead.estate.network import Interface, InterfaceKind, NetworkModel, RouteTable, Vpc
from bulkhead.estate.placement import GATEWAY_SERVICES, INTERNET, WEB, ipv4, running_interfaces
from bulkhead.estate.ranges import IPV4, Span, format_address, format_span
from bulkhead.sandbox.network import firewall
from bulkhead.sandbox.network.plan import Link, NamespacePlan, NetworkPlan, VpcRouter, link_name

_UPLINK = "eth0"
_DROP_THE_REST = "route blackhole default metric 1"


def credentials_address(vpc: Vpc) -> int:
    """Return the address at which a VPC's hosts get their roles' credentials. AWS keeps it unused in every VPC."""
    return vpc.resolver + 1


def plan_network(network: NetworkModel) -> NetworkPlan:
    """Return the namespaces and links for a network in which `placed` has given every interface its addresses."""
    plan = NetworkPlan()
    internet = NamespacePlan(forwards=True, settings=[*_local_routes(WEB, *GATEWAY_SERVICES.values()), _DROP_THE_REST])
    plan.places[INTERNET] = internet
    for router in _routers(network):
        vpc_id = router.vpc.id
        plan.places[vpc_id] = NamespacePlan(
            forwards=True, settings=list(_router_settings(router)), firewall=firewall.for_router(router, network)
        )
        for interface in router.interfaces:
            plan.places[interface.id] = _plan_interface(interface)
            plan.links.add(Link(vpc_id, link_name(interface.id), interface.id, _UPLINK))
        for endpoint_id in router.gateway_endpoints:
            settings = [*_local_routes(*GATEWAY_SERVICES.values()), f"route default dev {_UPLINK}"]
            plan.places[endpoint_id] = NamespacePlan(settings=settings)
            plan.links.add(Link(vpc_id, link_name(endpoint_id), endpoint_id, _UPLINK))
        for peering, peer in router.peerings.items():
            plan.links.add(Link(min(vpc_id, peer.id), link_name(peering), max(vpc_id, peer.id), link_name(peering)))
        if router.internet_gateway:
            plan.links.add(Link(vpc_id, name := link_name(router.internet_gateway), INTERNET, name))
            internet.settings += [
                f"route {format_address(address)} dev {name}" for address in router.public_addresses.values()
            ]
    return plan


def _routers(network: NetworkModel) -> Iterator[VpcRouter]:
    """Yield a router for each VPC that has an interface. An empty VPC needs none."""
    interfaces_by_vpc: dict[str, list[Interface]] = defaultdict(list)
    for interface in running_interfaces(network):
        interfaces_by_vpc[interface.subnet.vpc.id].append(interface)
    for vpc_id, interfaces in interfaces_by_vpc.items():
        peerings = {
            peering.id: network.vpcs[peer_id]
            for peering in network.peerings.values()
            if peering.state == "active" and vpc_id in peering.accounts
            for peer_id in peering.accounts
            if peer_id != vpc_id and peer_id in interfaces_by_vpc
        }
        gateways = (
            gateway for gateway, vpcs in network.gateways.items() if gateway.startswith("igw") and vpc_id in vpcs
        )
        endpoints = [
            endpoint.id
            for endpoint in network.endpoints.values()
            if endpoint.type == "gateway" and endpoint.available and endpoint.vpc_id == vpc_id
        ]
        yield VpcRouter(network.vpcs[vpc_id], interfaces, peerings, next(gateways, None), endpoints)


def _router_settings(router: VpcRouter) -> Iterator[str]:
    for address in (router.vpc.resolver, credentials_address(router.vpc)):
        yield f"address {format_address(address)}/32 dev lo"
    yield _DROP_THE_REST
    gateways = (*router.peerings, *router.gateway_endpoints, *filter(None, [router.internet_gateway]))
    links = {gateway: link_name(gateway) for gateway in gateways}  # This maps a route's target to the link to it.
    for interface in router.interfaces:
        link = links[interface.id] = link_name(interface.id)
        links.setdefault(interface.resource, link)
        yield from (f"route {format_address(address)} dev {link}" for address in ipv4(interface))
        if table := interface.subnet.table:
            yield f"rule iif {link} table {_table_number(table)} priority 100"
    for table in router.vpc.tables:
        yield from (f"{route} table {_table_number(table)}" for route in (_DROP_THE_REST, *_routes(table, links)))


def _routes(table: RouteTable, links: dict[str, str]) -> Iterator[str]:
    by_destination = {span: route for route in table.routes for span in route.spans or () if span[1] <= IPV4[1]}
    for destination, route in by_destination.items():
        if route.target == "local":
            yield f"route throw {format_span(destination)}"  # The lookup continues in the main table.
        elif route.target in links and not route.blackhole:
            yield f"route {format_span(destination)} dev {links[route.target]}"
        else:
            yield f"route blackhole {format_span(destination)}"


def _table_number(table: RouteTable) -> int:
    return zlib.crc32(table.id.encode()) | 1 << 30  # The high bit avoids the numbers that the kernel reserves.


def _plan_interface(interface: Interface) -> NamespacePlan:
    first, last = next(interface.subnet.addresses.within(IPV4))
    prefix_length = 32 - (last - first).bit_length()
    settings = [f"address {format_address(address)}/{prefix_length} dev {_UPLINK}" for address in ipv4(interface)]
    # moto lets an interface have the router's address, and a route cannot lead through its own address.
    gateway = "" if first + 1 in interface.addresses else f"via {format_address(first + 1)} onlink "
    settings += [f"route default {gateway}dev {_UPLINK}", "route unreachable 169.254.0.0/16"]
    if interface.kind is InterfaceKind.NAT:
        return NamespacePlan(forwards=True, settings=settings, firewall=firewall.for_nat_gateway(interface))
    return NamespacePlan(settings=settings)


def _local_routes(*ranges: Span) -> list[str]:
    """Return the routes that make a namespace answer at every address in these ranges."""
    return [f"route local {format_span(span)} dev lo" for span in ranges]
