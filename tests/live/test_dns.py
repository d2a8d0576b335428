"""What dnsmasq answers in each VPC."""

import random
import socket

import dns.exception
import dns.message
import dns.query
import pytest

from bulkhead.live import lookups
from bulkhead.sandbox.network.namespaces import socket_opener
from support.networks import peered


def zone(layout, name, *vpcs, **records):
    def record(host, values):
        kind = "TXT" if not values else "A" if values[0][0].isdigit() else "CNAME"
        return {"Name": f"{host}.{name}.", "Type": kind, "ResourceRecords": [{"Value": value} for value in values]}

    about = {"Id": f"Z{len(layout['HostedZones'])}", "Name": f"{name}.", "Config": {"PrivateZone": True}}
    sets = [record(host, values) for host, values in records.items()]
    layout["HostedZones"].append(about | {"VPCs": [{"VPCId": vpc} for vpc in vpcs], "ResourceRecordSets": sets})


def named():
    layout = peered()
    hosts = {"db": ["10.1.0.20", "10.1.0.21"], "www": ["db.lab.test"], "\\052": ["10.1.0.99"], "note": []}
    odd = {"loop": ["loop.lab.test"], "gone.inner": ["10.1.0.30"], "x/10.1.0.66\nserver=": ["10.1.0.66"]}
    zone(layout, "lab.test", "vpc-a", **hosts, **odd)
    zone(layout, "inner.lab.test", "vpc-a", "vpc-b", api=["10.2.0.40"], alias=["db.lab.test"])
    zone(layout, "sts.us-east-1.amazonaws.com", "vpc-a")
    return layout


def ask(network, host, server, name, patience=2):
    with network.borrow(f"eni-{host}") as namespace, namespace.socket(socket.SOCK_DGRAM) as udp:
        udp.setblocking(False)
        answer = dns.query.udp(dns.message.make_query(name, "A"), server, patience, sock=udp).answer
    return sorted(str(record) for records in answer for record in records)


def test_a_name_resolves_as_route_53_would_in_each_vpc(network):
    network.apply(named().estate())
    database = ["10.1.0.20", "10.1.0.21"]
    expected = {
        "DB.lab.test": (database, []),
        "www.lab.test": (database, []),
        "any.other.lab.test": (["10.1.0.99"], []),
        "lab.test": ([], []),
        "note.lab.test": ([], []),
        "under.db.lab.test": ([], []),
        "loop.lab.test": ([], []),
        "gone.inner.lab.test": ([], []),
        "api.inner.lab.test": (["10.2.0.40"], ["10.2.0.40"]),
        "alias.inner.lab.test": (database, []),
        "sts.us-east-1.amazonaws.com": ([], ["198.51.100.10"]),
        "bucket.s3.us-east-1.amazonaws.com": (["192.0.2.10"], ["192.0.2.10"]),
        "x": ([], []),
    }
    asked = {
        name: (ask(network, "client", "10.1.0.2", name), ask(network, "server", "10.2.0.2", name)) for name in expected
    }
    assert asked == expected


def test_a_peer_cannot_ask_another_vpcs_server(network):
    network.apply(named().estate())
    assert ask(network, "client", "10.1.0.2", "db.lab.test")
    with pytest.raises(dns.exception.Timeout):
        ask(network, "server", "10.1.0.2", "db.lab.test", patience=0.2)


def test_lookups_agree_with_the_checker_until_only_one_of_them_knows_of_a_change(network):
    def trials(layout):
        with socket_opener(network.borrow) as opener:
            return lookups.trials(layout.estate(), opener, random.Random(0))

    network.apply(named().estate())
    assert {(trial.agrees, trial.works) for trial in trials(named())} == {(True, True), (True, False)}
    changed = named()
    changed["HostedZones"][1]["VPCs"].pop()
    unknown_to_the_kernel = sorted(trial.subject for trial in trials(changed) if not trial.agrees)
    assert unknown_to_the_kernel == ["api.inner.lab.test A in vpc-b", "inner.lab.test SOA in vpc-b"]
    network.apply(changed.estate())
    assert all(trial.agrees for trial in trials(changed))
