"""A host's replacement: its two halves on AWS, with stand-ins for EC2 and the hosts, and all of it in a sandbox."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from bulkhead.app import deployed_hosts
from bulkhead.app.context import LabContext
from bulkhead.app.repair import RepairApi, context, replacement
from bulkhead.errors import BulkheadError, InputError
from bulkhead.fleet.instances import Instance
from bulkhead.fleet.survey import REPAIR
from bulkhead.repair.model import Ownership, RepairCase, RepairStage
from bulkhead.scheduling.leases.model import WHOLE_HOST, Lease, LeaseOwner, LeaseState, Ledger
from bulkhead.scheduling.leases.table import LeaseStore, standing_lease
from bulkhead.spec import load
from support.labs import ON_AWS
from support.requirements import require_containers

OLD = Instance("i-old", "a-gpu-0", "a", "x", "p5", "10.10.0.1", "H100", 1)
CORDON = Lease(OLD.name, (WHOLE_HOST,), LeaseOwner.MAINTENANCE, REPAIR, 60, LeaseState.QUARANTINED, is_handover=True)
SLURM = standing_lease(OLD.name, LeaseOwner.SLURM)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv("BULKHEAD_HOME", str(tmp_path))
    monkeypatch.setattr(replacement, "_POLL_SECONDS", 0)
    return LabContext(load.loads(ON_AWS))


@pytest.mark.parametrize("has_job", [False, True])
def test_approve_drains_the_host_and_configures_the_new_one_once_that_answers(lab, monkeypatch, has_job):
    new, done = replace(OLD, id="i-new"), []
    listed, errors = iter([OLD, OLD, None, new, new]), iter(["", "it is booting", ""])

    def drain(host, _):
        if has_job:
            raise BulkheadError("Slurm still runs the job 7")
        done.append(f"drain {host.id}")

    hosts = SimpleNamespace(
        owners=lambda: {OLD.name: Ownership()},
        look=lambda _: SimpleNamespace(error=next(errors)),
        drain=drain,
        leave_cordoned=lambda _: None,
    )
    fleet = SimpleNamespace(rollout=lambda **chosen: done.append(chosen["limit"]) or SimpleNamespace(ok=True))
    monkeypatch.setattr(replacement, "_listed", lambda *_: next(listed))
    monkeypatch.setattr(replacement, "_with_slurm_peers", lambda *_: [OLD.name])
    monkeypatch.setattr(replacement, "FleetApi", lambda _: fleet)
    monkeypatch.setattr(context, "hosts_of", lambda *_: hosts)
    monkeypatch.setattr(context, "unrecorded", lambda _: {})
    # An earlier approval was interrupted, and the host may have been given work since.
    context.journal_of(lab).record(None, RepairCase(OLD.name, "a", OLD.id, 0, RepairStage.REPLACING))
    if has_job:
        with pytest.raises(BulkheadError, match="cannot be drained"):
            RepairApi(lab).approve(OLD.name, yes=True)
        assert done == []
    else:
        assert [past.outcome for past in RepairApi(lab).approve(OLD.name, yes=True).finished] == ["replaced"]
        assert (done, list(listed)) == (["drain i-old", OLD.name], [])


@pytest.fixture
def ec2(monkeypatch):
    """An instance that takes a few looks to shut down, and a stack that notes its state when it is deployed again."""
    ec2 = SimpleNamespace(states=["running"], leases=[CORDON], redeployed=[], in_region=lambda _: None)

    def listed(*_, **__):
        state = ec2.states.pop(0) if len(ec2.states) > 1 else ec2.states[0]
        return [{"Instances": [{"InstanceId": OLD.id, "State": {"Name": state}}]}]

    ec2.listed, ec2.one = listed, lambda *_, **__: ec2.states.extend(["shutting-down"] * 3 + ["terminated"])
    instance = SimpleNamespace(resource={"id": OLD.id}, name="gpu-0", caller=lambda: ec2)
    host = deployed_hosts.DeployedHost("demo.us-east-1.tenant.a", instance, "us-east-1")
    monkeypatch.setattr(replacement, "_deployed", lambda _, wanted: host if wanted == OLD.id else None)
    monkeypatch.setattr(LeaseStore, "survey", lambda *_: [Ledger(OLD.name, 1, ec2.leases, None)])
    monkeypatch.setattr(replacement.drift, "require_deployed_from_here", lambda *_: None)
    monkeypatch.setattr(replacement.drift, "redeploy", lambda *_: ec2.redeployed.append(ec2.states[0]))
    return ec2


@pytest.mark.parametrize(("state", "leases"), [("running", [CORDON]), ("stopped", [SLURM]), ("terminated", [CORDON])])
def test_replace_deploys_again_once_the_instance_is_gone(lab, ec2, state, leases):
    ec2.states, ec2.leases = [state], leases
    assert RepairApi(lab).replace(OLD.id, yes=True).host == OLD.name
    assert ec2.redeployed == ["terminated"]


@pytest.mark.parametrize(
    "leases", [[], [SLURM], [SLURM, CORDON], [replace(CORDON, state=LeaseState.HELD)], [replace(CORDON, holder="x")]]
)
def test_replace_refuses_a_host_that_repair_has_not_drained_and_left(lab, ec2, leases):
    ec2.leases = leases
    with pytest.raises(BulkheadError, match="may have a job"):
        RepairApi(lab).replace(OLD.id, yes=True)
    assert ec2.states == ["running"]


def test_replace_needs_confirmation_and_the_id_of_a_host(lab, ec2):
    with pytest.raises(InputError, match="loses all that is on its disks"):
        RepairApi(lab).replace(OLD.id)
    with pytest.raises(InputError, match="is not the instance of any"):
        RepairApi(lab).replace(OLD.name, yes=True)
    assert ec2.states == ["running"]


ONE_HOST = """\
version: 1
name: acme
fleet: {soak_seconds: 0}
platform: {cidr: 10.0.0.0/16, shared_services: [sts]}
tenants:
  - name: a
    cidr: 10.10.0.0/16
    cluster: false
    database: false
    load_balancer: false
    gpu_hosts: {count: 1, instance_type: g6.xlarge, scheduler: slurm}
"""


@pytest.mark.sandbox
@pytest.mark.exhaustive
def test_a_host_is_replaced_by_approve_alone_or_with_replace(user):
    require_containers()
    user.write_lab(ONE_HOST)

    def instance():
        return user.json("fleet", "up")["hosts"][0]["id"]

    try:
        user.run("up")
        old = instance()
        user.run("fleet", "rollout")
        for in_two_commands in (True, False):
            assert "may have a job" in user.json("repair", "replace", old, "--yes", status=1)["error"]
            user.run("fleet", "ssh", OLD.name, "sudo sandbox-gpu fault lost-gpu")
            assert [host["stage"] for host in user.json("repair", status=1)["hosts"]] == ["needs_approval"]
            if in_two_commands:
                assert user.json("repair", "replace", old, "--yes") == {"host": OLD.name, "terminated": old}
            status = user.json("repair", "approve", OLD.name, "--yes")
            assert (status["hosts"], status["finished"][0]["outcome"]) == ([], "replaced")
            assert user.run("fleet", "ssh", OLD.name, "sinfo --noheader --format=%t").stdout.split() == ["idle"]
            assert old != (old := instance())
    finally:
        user.run("down", "--yes")
