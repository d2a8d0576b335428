"""Small estates, written as AWS's responses."""

import json
from collections import defaultdict

from bulkhead.estate.parse import parse
from bulkhead.isolation.network import reach
from bulkhead.services.base.responses import Response, Responses

ACCOUNT = "111111111111"
PROTOCOLS = {"tcp": 6, "udp": 17, "icmp": 1}


def rule(peer="0.0.0.0/0", protocol="-1", first=None, last=None):
    """Of a security group."""
    kinds = {"sg": ("UserIdGroupPairs", "GroupId"), "pl": ("PrefixListIds", "PrefixListId")}
    key, field = kinds.get(peer[:2], ("Ipv6Ranges", "CidrIpv6") if ":" in peer else ("IpRanges", "CidrIp"))
    return {"IpProtocol": protocol, "FromPort": first, "ToPort": first if last is None else last, key: [{field: peer}]}


def entry(number, action, cidr="0.0.0.0/0", protocol="-1", first=None, last=None):
    """Of an ACL."""
    traffic = (
        {"IcmpTypeCode": {"Type": first, "Code": -1}} if protocol == "1" else {"PortRange": {"From": first, "To": last}}
    )
    return {
        "RuleNumber": number,
        "RuleAction": action,
        "Protocol": protocol,
        "Ipv6CidrBlock" if ":" in cidr else "CidrBlock": cidr,
    } | traffic


OPEN = (rule(), rule("::/0"))
ALLOW_ALL = (entry(100, "allow"), entry(101, "allow", "::/0"))
_OFTEN_EMPTY = (
    "DBInstances", "EksClusters", "LoadBalancers", "Reservations", "ServiceConfigurations", "VpcEndpoints",
    "VpcPeeringConnections",
)  # fmt: skip


class Layout(defaultdict):
    """Items by their top-level key. Whatever is not said lets everything by."""

    def __init__(self):
        super().__init__(list)

    def vpc(self, name, *cidrs, account=ACCOUNT):
        self["Vpcs"].append({"VpcId": name, "OwnerId": account, **_ranges(cidrs)})
        self["InternetGateways"].append({"InternetGatewayId": f"igw-{name}", "Attachments": [{"VpcId": name}]})
        return self

    def subnet(self, name, vpc, *cidrs, routes=(), zone="a", inbound=ALLOW_ALL, outbound=ALLOW_ALL, main=False):
        """`routes` are pairs of a destination and a target. A target of None is a blackhole."""
        self["Subnets"].append({"SubnetId": name, "VpcId": vpc, "AvailabilityZone": zone, **_ranges(cidrs)})
        local = [(cidr, "local") for cidr in self.find("Vpcs", vpc)["all"]]
        link = {"Main": True} if main else {"SubnetId": name}
        table = {"RouteTableId": f"rtb-{name}", "VpcId": vpc, "Associations": [link]}
        self["RouteTables"].append(table | {"Routes": [_route(*route) for route in (*local, *routes)]})
        entries = [
            acl_entry | {"Egress": egress}
            for egress, side in ((False, inbound), (True, outbound))
            for acl_entry in side
        ]
        acl = {"NetworkAclId": f"acl-{name}", "VpcId": vpc, "Associations": [{"SubnetId": name}]}
        self["NetworkAcls"].append(acl | {"Entries": entries})
        return self

    def host(
        self, name, subnet, address, *, inbound=OPEN, outbound=OPEN, public=None, ipv6=None, state="running", **more
    ):
        group = {"GroupId": f"sg-{name}", "VpcId": self.find("Subnets", subnet)["VpcId"]}
        self["SecurityGroups"].append(group | {"IpPermissions": inbound, "IpPermissionsEgress": outbound})
        interface = {"NetworkInterfaceId": f"eni-{name}", "SubnetId": subnet, "PrivateIpAddress": address}
        interface |= {"Groups": [group], "Association": {"PublicIp": public}, **more}
        self["NetworkInterfaces"].append(interface | {"Ipv6Addresses": [{"Ipv6Address": ipv6}] if ipv6 else []})
        instance = {"InstanceId": name, "State": {"Name": state}, "NetworkInterfaces": [interface]}
        self["Reservations"].append({"Instances": [instance]})
        return self

    def peering(self, name, one, other, state="active"):
        ends = {side: self.find("Vpcs", vpc) for side, vpc in (("RequesterVpcInfo", one), ("AccepterVpcInfo", other))}
        self["VpcPeeringConnections"].append({"VpcPeeringConnectionId": name, "Status": {"Code": state}, **ends})
        return self

    def nat(self, name, subnet, address, public=None):
        addresses = [{"PrivateIp": address, "PublicIp": public}]
        self["NatGateways"].append({"NatGatewayId": name, "SubnetId": subnet, "NatGatewayAddresses": addresses})
        return self

    def attach(self, name, gateway, resource, table, *subnets):
        its = {"TransitGatewayAttachmentId": name, "TransitGatewayId": gateway}
        link = {"State": "associated", "TransitGatewayRouteTableId": table} if table else None
        kind = {"ResourceType": "vpc" if subnets else "peering", "ResourceId": resource}
        self["TransitGatewayAttachments"].append(its | kind | {"State": "available", "Association": link})
        self["TransitGatewayVpcAttachments"] += [its | {"SubnetIds": subnets}] if subnets else []
        return self

    def transit_routes(self, table, *routes):
        listed = [
            _route(cidr, to) | {"TransitGatewayAttachments": [{"TransitGatewayAttachmentId": to}]}
            for cidr, to in routes
        ]
        self["TransitGatewayPropagations"].append(
            {"TransitGatewayRouteTableId": table, "TransitGatewayRouteTablePropagations": []}
        )
        self["TransitGatewayStaticRoutes"].append({"TransitGatewayRouteTableId": table, "Routes": listed})
        return self

    def balancer(self, name, subnet, port, targets, *, kind="network", scheme="internal", target_type="instance"):
        """Add a load balancer. `targets` maps each target to its health, and they all listen on port 8080."""
        its, group = {"LoadBalancerArn": f"arn:{name}"}, {"TargetGroupArn": f"arn:targets-{name}"}
        about = {"LoadBalancerName": name, "Type": kind, "Scheme": scheme, "AvailabilityZones": [{"SubnetId": subnet}]}
        protocol = {"Protocol": "TCP" if kind == "network" else "HTTP"}
        health = [
            {"Target": {"Id": key, "Port": 8080}, "TargetHealth": {"State": state}} for key, state in targets.items()
        ]
        self["LoadBalancers"].append(its | about)
        self["LoadBalancerListeners"].append(
            its | {"Listeners": [protocol | {"Port": port, "DefaultActions": [group]}]}
        )
        self["TargetGroups"].append(group | protocol | {"TargetType": target_type})
        self["LoadBalancerTargetHealth"].append(group | {"TargetHealthDescriptions": health})
        return self

    def find(self, key, name):
        return next(resource for resource in self[key] if resource[f"{key[:-1]}Id"] == name)

    def estate(self):
        """Return the estate, in which all that the layout does not have is known to be empty."""
        whole = {key: [] for key in _OFTEN_EMPTY} | dict(self)
        return parse(Responses(Response(key, items, "", "us-east-1", key) for key, items in whole.items()))

    def reach(self, source, destination, protocol="tcp", port=22, source_port=None):
        wanted = reach.traffic(
            PROTOCOLS.get(protocol, protocol), port if protocol in ("tcp", "udp") else None, source_port
        )
        return reach.reach(self.estate(), source, destination, wanted)

    def result(self, *question, **options):
        answer = self.reach(*question, **options)
        return answer.blocked_by or answer.verdict

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for key, items in self.items():
            (folder / f"{key}.json").write_text(json.dumps({key: items}, indent=2))
        return folder


def _ranges(cidrs):
    more = [(cidr, "Ipv6CidrBlock" if ":" in cidr else "CidrBlock") for cidr in cidrs[1:]]
    sets = {f"{key}AssociationSet": [{key: cidr} for cidr, its in more if its == key] for _, key in more}
    return {"CidrBlock": cidrs[0], "all": cidrs, **sets}


def _route(destination, target):
    key = "DestinationPrefixListId" if destination.startswith("pl-") else "DestinationCidrBlock"
    return {key: destination, "GatewayId": target, "State": "active" if target else "blackhole"}


def peered(near=(), far=(), client=(), server=()):
    """A client in VPC a, a server in VPC b, and a peering. Each argument changes one subnet or one host."""
    layout = Layout().vpc("vpc-a", "10.1.0.0/16").vpc("vpc-b", "10.2.0.0/16", account="222222222222")
    layout.peering("pcx-1", "vpc-a", "vpc-b")
    layout.subnet("a", "vpc-a", "10.1.0.0/24", **{"routes": [("10.2.0.0/16", "pcx-1")]} | dict(near))
    layout.subnet("b", "vpc-b", "10.2.0.0/24", **{"routes": [("10.1.0.0/16", "pcx-1")]} | dict(far))
    return layout.host("client", "a", "10.1.0.9", **dict(client)).host("server", "b", "10.2.0.9", **dict(server))
