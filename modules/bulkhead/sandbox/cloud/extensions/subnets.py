"""A subnet's next address follows from the saved cloud alone.

moto keeps its place among the addresses in a cache, so after a restart it would give out those that AWS reserves.
"""

from typing import Any

from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models.subnets import Subnet

from bulkhead.sandbox.cloud.patching import instead


@instead(Subnet)
def get_available_subnet_ip(subnet: Any, instance: Any) -> str:
    reserved = subnet.aws_reserved_ips | subnet._reserved_ips
    for address in map(str, (host for host in subnet.cidr.hosts() if host not in reserved)):
        if address not in subnet._subnet_ips:
            subnet._subnet_ips[address] = instance
            return address
    raise EC2ClientError("InsufficientFreeAddressesInSubnet", f"There are no free addresses in {subnet.id}.")
