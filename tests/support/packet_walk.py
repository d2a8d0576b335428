"""Carry one packet through a layout by hand, and its reply back. It shares no code with the checker."""

from dataclasses import dataclass, replace
from functools import cache
from ipaddress import ip_address, ip_network

NAT_PORTS = (1024, 40000, 65535)  # one from each stretch that the random ACLs can tell apart
_NUMBERS = {"tcp": 6, "udp": 17, "icmp": 1}


@cache
def inside(address, cidr):
    return ip_address(address) in ip_network(cidr)


@dataclass(frozen=True)
class Packet:
    source: str
    destination: str
    protocol: int
    port: int
    """For ICMP, the type."""
    source_port: int

    def reply(self):
        return Packet(
            self.destination, self.source, self.protocol, 0 if self.protocol == 1 else self.source_port, self.port
        )


def _matches(packet, protocol, first, last):
    if protocol == "-1":
        return True
    if _NUMBERS.get(protocol) != packet.protocol and protocol != str(packet.protocol):
        return False
    return first is None or first <= packet.port <= (first if packet.protocol == 1 else last)


class Walk:
    def __init__(self, layout):
        self.layout = layout

    def answered(self, host, packet):
        start = self.layout.find("NetworkInterfaces", f"eni-{host}")
        here = self.layout.find("Subnets", start["SubnetId"])
        return self.leg(start, here, packet, start["Association"]["PublicIp"])

    def leg(self, start, here, packet, public):
        kind, there, direct = self.carry(here, packet)
        end = next(
            (
                interface
                for interface in self.layout["NetworkInterfaces"]
                if kind == "subnet"
                and (interface["SubnetId"], interface["PrivateIpAddress"]) == (there["SubnetId"], packet.destination)
            ),
            None,
        )
        if start and not self.group(start, "IpPermissionsEgress", packet, packet.destination, direct and end):
            return False
        if kind == "internet":
            return bool(public) and self.acl(here, False, packet.reply())
        if kind == "nat":
            own, subnet = there["NatGatewayAddresses"][0], self.layout.find("Subnets", there["SubnetId"])
            sent = (replace(packet, source=own["PrivateIp"], source_port=port) for port in NAT_PORTS)
            if packet.protocol not in (1, 6, 17) or not any(
                self.leg(None, subnet, translated, own["PublicIp"]) for translated in sent
            ):
                return False
        elif end and self.group(end, "IpPermissions", packet, packet.source, direct and start):
            subnet = there
        else:
            return False
        return self.carry(subnet, packet.reply())[:2] == ("subnet", here)

    def group(self, interface, side, packet, peer_address, peer):
        for rule in next(
            group for group in self.layout["SecurityGroups"] if group["GroupId"] == interface["Groups"][0]["GroupId"]
        )[side]:
            named = peer and any(
                pair["GroupId"] == peer["Groups"][0]["GroupId"] for pair in rule.get("UserIdGroupPairs", ())
            )
            ranged = any(inside(peer_address, allowed["CidrIp"]) for allowed in rule.get("IpRanges", ()))
            if (named or ranged) and _matches(packet, rule["IpProtocol"], rule["FromPort"], rule["ToPort"]):
                return True
        return False

    def acl(self, subnet, egress, packet):
        entries = self.layout.find("NetworkAcls", f"acl-{subnet['SubnetId']}")["Entries"]
        for entry in sorted(
            (entry for entry in entries if entry["Egress"] == egress and "CidrBlock" in entry),
            key=lambda entry: entry["RuleNumber"],
        ):
            ports = (entry["IcmpTypeCode"]["Type"], None) if "IcmpTypeCode" in entry else entry["PortRange"].values()
            if inside(packet.destination if egress else packet.source, entry["CidrBlock"]) and _matches(
                packet, entry["Protocol"], *ports
            ):
                return entry["RuleAction"] == "allow"
        return False

    def target(self, routes, packet):
        fitting = [route for route in routes if inside(packet.destination, route["DestinationCidrBlock"])]
        best = max(fitting, key=lambda route: int(route["DestinationCidrBlock"].partition("/")[2]), default={})
        return best.get("GatewayId") or ""

    def deliver(self, vpc, packet, came_from, direct):
        subnets = (subnet for subnet in self.layout["Subnets"] if subnet["VpcId"] == vpc)
        if there := next((subnet for subnet in subnets if inside(packet.destination, subnet["CidrBlock"])), None):
            leaves = came_from in (None, there) or self.acl(came_from, True, packet)
            if leaves and (came_from == there or self.acl(there, False, packet)):
                return "subnet", there, direct
        return None, None, False

    def carry(self, here, packet, origin=None, hops=0):
        """Return where the packet ends, and whether security groups can name each other along that path."""
        layout, vpc, lost = self.layout, here["VpcId"], (None, None, False)
        target = self.target(layout.find("RouteTables", f"rtb-{here['SubnetId']}")["Routes"], packet)
        if target == "local":
            return self.deliver(vpc, packet, here, not hops)
        if not target or hops > 6 or not self.acl(here, True, packet):
            return lost
        if target.startswith("igw"):
            return (
                ("internet", None, False)
                if ip_address(packet.destination).is_global and origin in (None, vpc)
                else lost
            )
        if target.startswith("nat"):
            nat = layout.find("NatGateways", target)
            there = layout.find("Subnets", nat["SubnetId"])
            return ("nat", nat, False) if there != here and self.acl(there, False, packet) else lost
        if target.startswith("pcx"):
            peering = layout.find("VpcPeeringConnections", target)
            ends = {end["VpcId"]: end for end in (peering["RequesterVpcInfo"], peering["AccepterVpcInfo"])}
            if peering["Status"]["Code"] != "active" or not inside(packet.source, ends.pop(vpc)["CidrBlock"]):
                return lost
            return self.deliver(*ends, packet, None, not hops)
        door = self.door(f"attach-{vpc}")
        if door["AvailabilityZone"] != here["AvailabilityZone"] or not self.acl(door, False, packet):
            return lost
        [table] = (
            candidate
            for candidate in layout["TransitGatewayStaticRoutes"]
            if candidate["TransitGatewayRouteTableId"] == f"table-{vpc}"
        )
        out = self.target(table["Routes"], packet)
        return self.carry(self.door(out), packet, origin or vpc, hops + 1) if out else lost

    def door(self, attachment):
        [found] = (
            candidate
            for candidate in self.layout["TransitGatewayVpcAttachments"]
            if candidate["TransitGatewayAttachmentId"] == attachment
        )
        return self.layout.find("Subnets", found["SubnetIds"][0])
