"""A wave of `up` keeps the fleet's bounds, whatever has become of other hosts since it was planned."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from bulkhead.app import host_drains
from bulkhead.errors import BulkheadError
from bulkhead.fleet.instances import Instance
from bulkhead.repair.model import Ownership
from bulkhead.spec import load
from support.labs import LAB

HOSTS = [Instance(f"i-{number}", f"gpu-{number}", "a", "z", "p5", "10.0.0.1", "H100", 8) for number in range(4)]


@pytest.fixture
def fleet(monkeypatch):
    """Four hosts, of which two may be out. The `silent` do not answer, and each reading pops one of `leases`."""
    fleet = SimpleNamespace(silent=set(), leases=[])

    def report(host):
        if host.name in fleet.silent:
            raise BulkheadError("it does not answer")

    pool = Mock(**{"keeper.enforcer.report": report})
    monkeypatch.setattr(host_drains, "_ROOM_PAUSE", 0)
    monkeypatch.setattr(host_drains.LabHosts, "instances", HOSTS)
    monkeypatch.setattr(host_drains.LabOwners, "read", lambda _: fleet.leases.pop() if fleet.leases else {})
    monkeypatch.setattr(host_drains.Drains, "_by_id", {host.id: (pool, host) for host in HOSTS})
    fleet.lab = Mock(spec=["spec", "target", "callbacks"])
    fleet.lab.spec = load.loads(LAB).lab
    fleet.drains = host_drains.Drains(fleet.lab, "up")
    return fleet


def test_a_wave_is_refused_once_another_host_has_failed_and_a_smaller_one_fits(fleet):
    fleet.silent = {"gpu-3"}
    with pytest.raises(BulkheadError, match="no room while gpu-3 are out of service; run this again"):
        fleet.drains.await_room(HOSTS[:2])
    fleet.drains.await_room(HOSTS[:1])


def test_a_host_that_an_earlier_wave_has_replaced_does_not_hold_up_the_next(fleet):
    fleet.drains.await_room(HOSTS[:2])
    fleet.silent = {"gpu-0", "gpu-1"}
    fleet.drains.await_room(HOSTS[2:])
    fleet.lab.callbacks.note.assert_not_called()


def test_a_wave_waits_for_another_commands_work(fleet):
    fleet.leases = [{"gpu-3": Ownership(held_by="rollout 1", is_in_hand=True)}] * 6
    fleet.drains.await_room(HOSTS[:2])
    assert fleet.leases == []
    fleet.lab.callbacks.note.assert_called_once()
