"""The life cycle of the network's namespaces, and the behaviour that no probe covers."""

import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from bulkhead.errors import BulkheadError
from bulkhead.estate.placement import ipv4, with_concrete_addresses
from bulkhead.sandbox.network.namespaces import NetworkNamespace
from bulkhead.sandbox.network.network import RunningNetwork
from support.networks import entry, peered, rule


def opened(network, host, kind=socket.SOCK_STREAM):
    with network.borrow(f"eni-{host}") as namespace:
        made = namespace.socket(kind)
    made.settimeout(0.2)
    return made


def test_a_connection_outlives_a_groups_rule_but_not_an_acls(network):
    network.apply(peered().estate())
    with opened(network, "server") as listener, opened(network, "client") as client, opened(network, "client") as late:
        listener.bind(("", 22))
        listener.listen()
        client.connect(("10.2.0.9", 22))
        with listener.accept()[0] as server:
            server.settimeout(0.2)
            network.apply(peered(server={"inbound": []}).estate())
            client.sendall(b"1")
            assert server.recv(1) == b"1"
            with pytest.raises(TimeoutError):
                late.connect(("10.2.0.9", 22))
            network.apply(peered(far={"inbound": [entry(100, "deny")]}).estate())
            client.sendall(b"2")
            with pytest.raises(TimeoutError):
                server.recv(1)


@pytest.mark.parametrize(("checked", "arrives"), [(True, []), (False, ["10.1.0.77"])])
def test_a_host_sends_from_another_address_only_with_its_check_off_and_only_within_its_vpcs_range(
    network, checked, arrives
):
    network.apply(peered(client={"SourceDestCheck": checked}).estate())
    seen = []
    with opened(network, "server", socket.SOCK_DGRAM) as server, network.borrow("eni-client") as client:
        server.bind(("", 4791))
        for source in ("10.3.0.77", "10.1.0.77", "10.1.0.9"):
            client.run(["ip", "address", "replace", source, "dev", "lo"])
            with client.socket(socket.SOCK_DGRAM) as sender:
                sender.bind((source, 0))
                sender.sendto(b"", ("10.2.0.9", 4791))
        while "10.1.0.9" not in seen:
            seen.append(server.recvfrom(1)[1][0])
    assert seen == [*arrives, "10.1.0.9"]


def test_rules_that_aws_would_refuse_do_not_stop_the_rest(network):
    odd = [rule(protocol="tcp", first=70000), rule(protocol="tcp", first=9, last=3), rule(protocol="300")]
    odd += [rule(protocol="icmp", first=400, last=-1), rule("sg-gone"), rule("pl-unread"), rule("::/0")]
    network.apply(peered(server={"inbound": [*odd, rule(protocol="tcp", first=22, last=99999)]}).estate())
    with opened(network, "client") as allowed, opened(network, "client") as other:
        with pytest.raises(ConnectionRefusedError):
            allowed.connect(("10.2.0.9", 22))
        with pytest.raises(TimeoutError):
            other.connect(("10.2.0.9", 5))


def test_a_change_that_fails_half_way_is_finished_by_the_next(network, monkeypatch):
    def failing_afterwards(namespace, command, text="", **options):
        run(namespace, command, text, **options)
        if "rule add" in text:
            raise BulkheadError("interrupted")

    run, layout = NetworkNamespace.run, peered().host("on-the-gateways-address", "a", "10.1.0.1")
    with monkeypatch.context() as patch:
        patch.setattr(NetworkNamespace, "run", failing_afterwards)
        with pytest.raises(BulkheadError, match="interrupted"):
            network.apply(layout.estate())
    network.apply(layout.estate())
    with opened(network, "client") as client, pytest.raises(ConnectionRefusedError):
        client.connect(("10.2.0.9", 22))


def test_a_derived_interface_keeps_its_address_while_others_come():
    def addresses(layout):
        return {
            interface.name: ipv4(interface) for interface in with_concrete_addresses(layout.estate().network).interfaces
        }

    before = addresses(layout := peered().balancer("first", "a", 443, {}))
    for number in range(3):
        layout.balancer(f"a-later-{number}", "a", 443, {})
    after = addresses(layout)
    assert after.items() > before.items()
    assert len({own for [own] in after.values()}) == len(after)


@pytest.mark.usefixtures("packets_can_be_sent")
def test_it_has_no_way_out_touches_nothing_of_the_machine_and_leaves_nothing():
    def machine():
        commands = (["ip", "-o", "link"], ["ip", "route", "show", "table", "all"], ["nft", "list", "tables"])
        return [subprocess.run(command, capture_output=True, check=True).stdout for command in commands]

    def held():
        files = (path.resolve().name for path in Path("/proc/self/fd").iterdir())
        return [name for name in files if name.startswith("net:")], psutil.Process().children()

    before = machine(), held()
    with RunningNetwork() as network:
        network.apply(peered().estate())
        assert machine() == before[0]
        assert held() != before[1]
        with network.borrow("internet") as internet:
            routes = internet.run(["ip", "route"]).stdout.decode().split("\n")
        assert [route.strip() for route in routes if "default" in route] == ["blackhole default metric 1"]
    assert (machine(), held()) == before
