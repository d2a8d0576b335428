"""Rollouts over real hosts, each under an observer who checks the bound."""

import json
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from bulkhead.processes import marked
from support.host_settings import SETTINGS

A, B = ([f"tenant-{tenant}-gpu-{number}" for number in range(4)] for tenant in "ab")
OLD, NEW = SETTINGS["tenant-b"]["nvidia_driver_version"], "580.105.08"
UPGRADE_B = ("fleet", "rollout", "--tenant=tenant-b", f"--driver={NEW}", "--soak-seconds=0")


def statuses(result):
    return [host["status"] for host in result["hosts"]]


def waves(result):
    return [(len(wave["hosts"]), "back" if wave["rollback"] else "on") for wave in result["waves"]]


def journal(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.exhaustive
def test_a_good_upgrade_outlives_its_controller(operator):
    """On NVSwitch hosts, where Fabric Manager must move with the driver and MIG must come back after the reboot."""
    hook, calls = operator.cwd / "hook", operator.cwd / "calls"
    hook.write_text(f'#!/bin/sh\necho "$1 $2 $BULKHEAD_TENANT" >> {calls}\n')
    hook.chmod(0o755)
    upgrade = ("fleet", "rollout", "--tenant=tenant-a", f"--driver={NEW}", "--soak-seconds=0", f"--drain-hook={hook}")
    with operator.observing(A, per_tenant=2, per_zone=1) as seen_out:
        with operator.start(*upgrade) as doomed:
            assert "Wave 1 (canary)" in next(line for line in doomed.stderr if line.lower().startswith("wave"))
            next(line for line in doomed.stderr if line.startswith("wave 2"))
            assert "is running now" in operator.run("fleet", "resume", status=1).stderr
            while A[1] not in seen_out:
                assert doomed.poll() is None
                time.sleep(0.1)
            doomed.kill()
        for process in marked("BULKHEAD_ROLLOUT", str(max(operator.home.rglob("rollouts/*.jsonl")))):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert "is held by the rollout" in operator.run(*upgrade, status=1).stderr
        result = operator.json("fleet", "resume")
    assert (result["outcome"], statuses(result), seen_out) == ("succeeded", ["done"] * 4, set(A))
    assert operator.drivers([*A, B[0]]) == [*[NEW] * 4, OLD]
    assert NEW in operator.on(A[3], "nv-fabricmanager --version")

    steps = [entry for entry in journal(result["journal"]) if entry["event"] == "step" and entry["host"] == A[0]]
    assert [entry["step"] for entry in steps] == ["preflight", "drain", "apply", "reboot", "gate", "soak", "return"]
    assert steps[4]["driver"] == NEW
    assert any(NEW in change["diff"] for change in steps[2]["changes"])
    assert calls.read_text().splitlines()[:2] == [f"drain {A[0]} tenant-a", f"return {A[0]} tenant-a"]
    assert calls.read_text().count(A[0]) == 2


def test_a_bad_driver_stops_at_the_canary(operator):
    for name in B:
        operator.on(name, f"sandbox-gpu fault ecc --driver {NEW}")
    with operator.observing(B, per_tenant=1, per_zone=1) as seen_out:
        result = operator.json(*UPGRADE_B, "--max-failures=3", status=1)
    assert (result["outcome"], statuses(result)) == ("rolled_back", ["restored", *["pending"] * 3])
    assert result["hosts"][0]["failure"].startswith("gate: ")
    assert (seen_out, operator.drivers(B)) == ({B[0]}, [OLD] * 4)


def test_a_rollback_restores_what_a_rollout_changed(operator):
    before = operator.on(B[1], "cat /etc/nccl.conf")
    change = ("--set=nccl_settings={NCCL_SOCKET_IFNAME: ens5}", "--soak-seconds=0")
    assert statuses(operator.json("fleet", "rollout", f"--hosts={B[1]}", *change)) == ["done"]
    assert "ens5" in operator.on(B[1], "cat /etc/nccl.conf")
    result = operator.json("fleet", "rollback")
    assert (result["outcome"], statuses(result)) == ("rolled_back", ["restored"])
    assert operator.on(B[1], "cat /etc/nccl.conf") == before


@pytest.mark.exhaustive
def test_a_fault_in_wave_three_rolls_back_every_wave(operator):
    """The change is the new log level, so that hosts need not reboot. The last host's DCGM dies during its soak."""
    change = ("--tenant=tenant-b", "--set=nccl_settings={NCCL_SOCKET_IFNAME: ens5}", "--soak-seconds=3")
    before = operator.on(B[0], "cat /etc/nccl.conf")
    with (
        operator.observing(B, per_tenant=2, per_zone=1) as seen_out,
        operator.start("fleet", "rollout", *change, "--json") as run,
    ):
        next(line for line in run.stderr if line.startswith(f"  {B[3]}: ") and "changed it" in line)
        operator.on(B[3], "systemctl kill --signal=KILL nvidia-dcgm")
        assert "ens5" in operator.on(B[0], "cat /etc/nccl.conf")
        result = json.loads(run.communicate()[0])
    assert (run.returncode, result["outcome"], statuses(result), seen_out) == (
        1,
        "rolled_back",
        ["restored"] * 4,
        set(B),
    )
    assert waves(result)[:4] == [(1, "on"), (2, "on"), (1, "on"), (1, "back")]
    assert result["hosts"][3]["failure"].startswith("soak: nvidia-dcgm")
    assert [operator.on(name, "cat /etc/nccl.conf") for name in B] == [before] * 4


@pytest.mark.exhaustive
def test_an_unreachable_host_spends_the_budget_and_the_bound_and_the_rest_can_be_undone(operator):
    operator.ssh(B[3], "systemctl poweroff --force")
    change = ("fleet", "rollout", "--tenant=tenant-b", "--set=nccl_settings={}", "--soak-seconds=0")
    with operator.observing(B, per_tenant=2, per_zone=1) as seen_out:
        stopped = operator.json(*change, status=1)
        assert (stopped["outcome"], stopped["waves"], seen_out) == ("stopped", [], {B[3]})
        assert stopped["hosts"][3]["failure"].startswith("unreachable")

        # Its neighbour in the zone cannot be spared.
        blocked = operator.json(*change, "--max-failures=1", f"--limit=!{B[2]}", status=1)
        assert (blocked["outcome"], statuses(blocked)) == ("blocked", ["done", "pending", "excluded", "skipped"])
        assert "eth0" not in operator.on(B[0], "cat /etc/nccl.conf")
        assert statuses(operator.json("fleet", "rollback"))[0] == "restored"
    assert "eth0" in operator.on(B[0], "cat /etc/nccl.conf")
    assert "has nothing to roll back" in operator.run("fleet", "rollback", status=2).stderr


@pytest.mark.exhaustive
def test_a_host_that_cannot_be_restored_stays_drained_and_is_named(operator):
    operator.on(B[0], "sandbox-gpu fault no-load")  # under any driver, from the next boot
    with operator.observing(B, per_tenant=1, per_zone=1):
        done = operator.run(*UPGRADE_B, status=1)
    assert f"stranded, and still drained: {B[0]}\n" in done.stdout
    assert f"{B[0]} could not be restored: " in done.stdout
    hosts = operator.json("fleet", "list", "--tenant=tenant-b", status=1)["hosts"]
    assert [host["runbook"] for host in hosts] == ["failed-driver-rollout", None, None, None]
    found = [(host["verdict"], host["drained"], host["held_by"]) for host in hosts]
    assert found == [("failed", True, None), *[("healthy", False, None)] * 3]


@pytest.mark.exhaustive
def test_a_host_of_ones_own_keeps_its_job_and_gets_back_what_it_had(operator):
    """It has no record, and CUDA does not start under the new driver."""
    host = B[1]
    rollout = ("fleet", "rollout", "-i", operator.inventory, f"--hosts={host}", "--soak-seconds=0", "--yes")
    rollout += (f"--driver={NEW}", "--set=nccl_settings={NCCL_SOCKET_IFNAME: ens5}")
    operator.on(host, f"rm /var/lib/bulkhead/state.json; sandbox-gpu fault cuda-fails --driver {NEW}")
    operator.on(host, "echo NCCL_ALGO=Tree > /etc/nccl.conf; systemd-run --unit=job sandbox-gpu work 86400")
    with operator.start(*rollout, "--json") as run:
        next(line for line in run.stderr if "waiting for its GPU jobs" in line)
        assert (operator.on(host, "systemctl is-active job"), operator.drivers([host])) == ("active", [OLD])
        operator.on(host, "systemctl stop job")
        [result] = json.loads(run.communicate()[0])["hosts"]
    assert result["failure"] == "gate: CUDA does not start: cuInit returned error 3"
    assert "NCCL's settings" in result["not_restored"]
    assert (run.returncode, result["status"], operator.drivers([host])) == (1, "partly_restored", [OLD])
    assert "NCCL_ALGO=Tree" in operator.on(host, "cat /etc/nccl.conf")
