"""Subnets can be found by their IPv6 ranges, and a subnet's next address follows from the saved cloud alone.

moto keeps its place among the addresses in a cache, so after a restart it would give out those that AWS reserves.
"""

from typing import Any

from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models.subnets import Subnet

from bulkhead.sandbox.cloud.patching import Method, around, instead

_IPV6_FILTERS = {
    "ipv6-cidr-block-association.association-id": "associationId",
    "ipv6-cidr-block-association.ipv6-cidr-block": "ipv6CidrBlock",
}


@around(Subnet)
def get_filter_value(original: Method, subnet: Any, name: str, *args: Any) -> Any:
    if name in _IPV6_FILTERS:
        return [association[_IPV6_FILTERS[name]] for association in subnet.ipv6_cidr_block_association_set]
    return original(subnet, name, *args)


# moto reports each association's state as a nested object, which the provider waits on for ever.
Subnet.ipv6_cidr_block_association_set = property(
    lambda subnet: [
        association | {"ipv6CidrBlockState": {"state": "associated"}}
        for association in subnet.ipv6_cidr_block_associations.values()
        if association["ipv6CidrBlockState"]["State"] == "associated"
    ]
)


@instead(Subnet)
def get_available_subnet_ip(subnet: Any, instance: Any) -> str:
    reserved = subnet.aws_reserved_ips | subnet._reserved_ips
    for address in map(str, (host for host in subnet.cidr.hosts() if host not in reserved)):
        if address not in subnet._subnet_ips:
            subnet._subnet_ips[address] = instance
            return address
    raise EC2ClientError("InsufficientFreeAddressesInSubnet", f"There are no free addresses in {subnet.id}.")
