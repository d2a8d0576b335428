"""Time how long a change to the sandbox's cloud takes to reach the kernel, beside reading the whole cloud once.

usage: python benchmarks/following.py [HOME]    (as root; HOME is a BULKHEAD_HOME where the bundled lab is deployed)
"""

import json
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import dns.exception
import dns.message
import dns.query

from bulkhead.aws_client import Caller
from bulkhead.sandbox import clients
from bulkhead.sandbox.folder import SandboxFolder
from bulkhead.sandbox.hosts.hosts import HostContainers
from bulkhead.sandbox.network.namespaces import NetworkNamespace
from bulkhead.waiting import wait_until
from up import bulkhead

TARGET_SECONDS, ROUNDS, PROBE_SECONDS = 2, 10, 0.02
PLATFORM, RESOLVER, NAME = "10.0.0.0/16", "10.0.0.2", "gpu-0.tenant-a.sandbox.internal"

Call = Callable[[], object]


def connects(runner: NetworkNamespace, address: str) -> bool:
    with runner.socket() as client:
        client.settimeout(PROBE_SECONDS)
        return client.connect_ex((address, 22)) == 0


def resolves(runner: NetworkNamespace) -> bool | None:
    with runner.socket(socket.SOCK_DGRAM) as client, suppress(dns.exception.Timeout, OSError):
        client.setblocking(False)
        return bool(dns.query.udp(dns.message.make_query(NAME, "A"), RESOLVER, PROBE_SECONDS, sock=client).answer)
    return None


def changes(tenant: Caller, host: dict[str, str]) -> Iterator[tuple[str, Call, Call]]:
    """Yield each kind of change, with a call that cuts the runner off from the host and a call that restores it."""
    subnet = [{"Name": "association.subnet-id", "Values": [host["SubnetId"]]}]
    [table] = tenant.listed("ec2 describe_route_tables", "RouteTables", Filters=subnet)
    [peering] = {route["VpcPeeringConnectionId"] for route in table["Routes"] if "VpcPeeringConnectionId" in route}
    route = partial(tenant.one, RouteTableId=table["RouteTableId"], DestinationCidrBlock=PLATFORM)
    yield (
        "route",
        partial(route, "ec2 delete_route"),
        partial(route, "ec2 create_route", VpcPeeringConnectionId=peering),
    )

    [acl] = tenant.listed("ec2 describe_network_acls", "NetworkAcls", Filters=subnet)
    entry = partial(tenant.one, NetworkAclId=acl["NetworkAclId"], RuleNumber=1, Egress=False)
    deny = partial(entry, "ec2 create_network_acl_entry", Protocol="-1", RuleAction="deny", CidrBlock=PLATFORM)
    yield "network ACL", deny, partial(entry, "ec2 delete_network_acl_entry")

    rule = partial(tenant.one, GroupId=host["GroupId"], IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp=PLATFORM)
    revoke, authorize = (partial(rule, f"ec2 {verb}_security_group_ingress") for verb in ("revoke", "authorize"))
    yield "security group", revoke, authorize

    [zone] = tenant.listed("route53 list_hosted_zones", "HostedZones")
    records = tenant.listed("route53 list_resource_record_sets", "ResourceRecordSets", HostedZoneId=zone["Id"])
    [record] = (record for record in records if record["Name"].startswith(NAME))
    edit = partial(tenant.one, "route53 change_resource_record_sets", HostedZoneId=zone["Id"])
    delete, create = ({"Changes": [{"Action": verb, "ResourceRecordSet": record}]} for verb in ("DELETE", "CREATE"))
    yield "DNS record", partial(edit, ChangeBatch=delete), partial(edit, ChangeBatch=create)


def delay(call: Call, works: Callable[[], bool | None], wanted: bool) -> float:
    """Make the call, and return the seconds until three probes in a row see its effect. A busy machine loses some."""
    call()
    started = time.monotonic()
    if not wait_until(lambda: all(works() is wanted for _ in range(3)), timeout=60, interval=PROBE_SECONDS):
        sys.exit("a change never took effect")
    return time.monotonic() - started


def instance(caller: Caller, role: str) -> dict[str, str]:
    tagged = [{"Name": "tag:bulkhead:role", "Values": [role]}]
    found = caller.listed("ec2 describe_instances", "Reservations", Filters=tagged)[0]["Instances"][0]
    return dict(found["NetworkInterfaces"][0] | found["SecurityGroups"][0])


def measure(home: Path) -> float:
    bulkhead("fleet", "up", home=home)
    record = SandboxFolder(home / "sandbox" / "sandbox").record()
    accounts = json.loads(bulkhead("outputs", "--json", home=home))["organization"]["accounts"]
    platform, tenant = (
        clients.caller(record, "us-east-1", account_id=accounts[name]) for name in ("platform", "tenant-a")
    )
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        bulkhead("snapshot", f"{folder}/whole", home=home)
    print(f"Reading the whole cloud, with `snapshot`: {(whole := time.monotonic() - started):.1f} s")
    host, slowest = instance(tenant, "gpu-host"), 0.0
    with HostContainers(home / "sandbox" / "sandbox").borrow(
        instance(platform, "runner")["NetworkInterfaceId"]
    ) as runner:
        for name, breaking, restoring in changes(tenant, host):
            works = partial(resolves, runner) if "DNS" in name else partial(connects, runner, host["PrivateIpAddress"])
            delays = [delay(call, works, call is restoring) for call in [breaking, restoring] * ROUNDS]
            slowest = max(slowest, *delays)
            print(f"  {name}: median {statistics.median(delays):.2f} s, slowest {max(delays):.2f} s", flush=True)
    print(f"The slowest took {slowest / whole:.2f} of a whole reading. The target is {TARGET_SECONDS} s.")
    return slowest


if __name__ == "__main__":
    with ExitStack() as stack:
        home = Path(sys.argv[1] if sys.argv[1:] else stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        if not sys.argv[1:]:
            stack.callback(bulkhead, "down", "--yes", home=home)
            bulkhead("up", "--no-verify", home=home)
        slowest = measure(home)
    sys.exit(slowest > TARGET_SECONDS)
