"""What a rollout refuses to harm, and what it will not claim, on hosts in memory."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from bulkhead.app.fleet.results import HostCondition
from bulkhead.app.fleet.rollout_results import RolloutPlan
from bulkhead.fleet import lab_settings
from bulkhead.fleet.journal import RolloutJournal
from bulkhead.fleet.roles import EMPTY_VALUES, MIG, NCCL
from bulkhead.report import rollout_plan
from support.model_fleet import NEW, OLD, ROLES, ModelFleet, ModelHost

JOB = ("train.py (pid 7)",)
ADA = [{"name": "ada", "ssh_keys": []}]
RELEASED = Path(__file__).with_name("first_release")


def slurm(state, reason=None, author="slurm"):
    return f"NodeName=h State={state} Weight=1" + (f" Reason={reason} [{author}@2027-01-01T00:00:00]" if reason else "")


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """Make a fleet with no scheduler, whose clock moves only as it sleeps. `on_sleep` runs each time."""
    clock = [0.0]
    monkeypatch.setenv("BULKHEAD_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def make(*hosts, on_sleep=lambda: None, settings=None, **options):
        def sleep(seconds):
            clock[0] += seconds
            on_sleep()

        monkeypatch.setattr(time, "sleep", sleep)
        model = ModelFleet(tmp_path, {f"h{number}": host for number, host in enumerate(hosts)}, **options)
        model.scheduler, model.settings = None, settings or {}
        return model

    return make


@pytest.mark.parametrize("hook", [False, True])
def test_a_host_whose_gpus_stay_in_use_is_skipped_untouched(fleet, hook):
    model = fleet(host := ModelHost(jobs=JOB))
    model.scheduler = model if hook else None
    done = model.rollout()
    assert (done.outcome, done.statuses["h0"], host.applied, host.serves) == ("stopped", "skipped", [], True)
    assert "train.py (pid 7); let the jobs finish, or pass --interrupt-jobs" in done.failures["h0"]
    model.interrupt_jobs = True
    assert (model.rollout().outcome, host.applied) == ("succeeded", [NEW])


def test_a_rollout_goes_on_once_the_jobs_have_ended(fleet):
    def end_job():
        assert host.applied == []
        host.jobs = ()

    host = ModelHost(jobs=JOB)
    assert (fleet(host, on_sleep=end_job).rollout().outcome, host.applied) == ("succeeded", [NEW])


def test_a_rollback_waits_for_jobs_too(fleet):
    (model := fleet(host := ModelHost())).rollout()
    host.jobs = JOB
    assert (model.rollback().outcome, host.driver, host.serves) == ("rollback_failed", NEW, True)
    host.jobs = ()
    assert (model.rollback().outcome, host.driver) == ("rolled_back", OLD)


@pytest.mark.parametrize("command", ["resume", "rollback"])
def test_a_rollout_that_is_killed_while_it_waits_leaves_the_host_in_service(fleet, command):
    model = fleet(host := ModelHost(jobs=JOB))
    model.killed_when(lambda: '"wait"' in model.path.read_text())
    assert (getattr(model, command)().outcome, host.applied, host.serves) == ("stopped", [], True)


def test_a_driver_under_which_cuda_does_not_start_stops_at_the_canary(fleet):
    done = fleet(ModelHost(cuda_fails_on=[NEW]), other := ModelHost()).rollout()
    assert (done.outcome, other.applied) == ("rolled_back", [])
    assert done.failures["h0"] == "gate: CUDA does not start: cuInit returned error 3"


def test_a_host_with_no_record_gets_back_what_it_had_and_what_it_does_not_is_named(fleet):
    host = ModelHost(breaks_on=[NEW], has={NCCL: {"NCCL_MINE": "1"}})
    model = fleet(host, recorded=False, settings={NCCL: {"NCCL_NEW": "2"}, "baseline_users": ADA})
    done = model.rollout()
    assert (host.driver, host.has[NCCL], host.serves) == (OLD, {"NCCL_MINE": "1"}, True)
    assert (done.outcome, done.statuses["h0"]) == ("rollback_failed", "partly_restored")
    assert "baseline_users" in done.notes["h0"]
    assert done.members["h0"].before.configuration.settings["baseline_users"] is None


def test_a_host_with_no_record_is_restored_if_check_mode_shows_that_nothing_else_changed(fleet):
    host = ModelHost(breaks_on=[NEW], has={"baseline_users": ADA})
    done = fleet(host, recorded=False, settings={NCCL: {"NCCL_NEW": "2"}, "baseline_users": ADA}).rollout()
    assert (done.outcome, host.has) == ("rolled_back", {"baseline_users": ADA, NCCL: {}})


def test_the_mig_layout_that_a_host_had_is_recorded(fleet):
    [member] = fleet(ModelHost(), settings={MIG: ["3g.40gb"]}).propose().fleet.members.values()
    assert (member.before.configuration.settings[MIG], member.irreversible) == ([], [])


@pytest.mark.parametrize(("had", "status", "left"), [([], "restored", []), (ADA, "partly_restored", ADA)])
def test_a_variable_that_was_unset_is_emptied_only_if_the_host_had_none(fleet, had, status, left):
    host = ModelHost(breaks_on=[NEW], has={"baseline_users": had})
    model = fleet(host, settings={"baseline_users": ADA})
    host.state["good"]["configuration"]["roles"] = ROLES.digest
    assert (model.rollout().statuses["h0"], host.has["baseline_users"]) == (status, left)


@pytest.mark.parametrize(("lost", "status"), [(False, "restored"), (True, "partly_restored")])
def test_a_host_is_not_called_restored_with_other_roles_than_it_had(fleet, tmp_path, lost, status):
    (kept := tmp_path / "home" / "roles" / "earlier").mkdir(parents=True)
    shutil.copytree(ROLES.path / "roles" / "nvidia_driver", kept / "roles" / "nvidia_driver")
    (model := fleet(host := ModelHost())).rollout()
    if lost:
        shutil.rmtree(kept)
    assert (model.rollback().statuses["h0"], host.driver) == (status, OLD)
    assert host.state["good"]["configuration"]["roles"] == (ROLES.digest if lost else "earlier")


def test_a_lab_removes_what_its_file_lacks_except_a_mig_layout():
    assert EMPTY_VALUES.keys() - lab_settings.defaults(ROLES).keys() == {MIG}


def test_a_degraded_new_host_is_held_back_however_often_it_is_tried(fleet):
    model = fleet(host := ModelHost(driver=None, degrades_on=[NEW]))
    for _ in range(2):
        assert (model.rollout().statuses["h0"], host.serves) == ("stranded", False)
    assert (model.rollout(accept_degraded=True).outcome, host.serves) == ("succeeded", True)


def test_a_host_that_was_already_serving_degraded_passes(fleet):
    assert fleet(ModelHost(degrades_on=[OLD, NEW]), recorded=False).rollout().outcome == "succeeded"


@pytest.mark.parametrize(
    ("counts", "kind", "expected"),
    [((7, 8), "", 8), ((3, 4, 8), "", 4), ((4, 8), "", None), ((4, 8), "hgx", 8), ((6, 6), "", None)],
)
def test_a_host_should_have_as_many_gpus_as_the_hosts_like_it(fleet, counts, kind, expected):
    hosts = (ModelHost(driver=None, kind=kind, pci_gpus=count, expected_gpus=None) for count in counts)
    assert fleet(*hosts).inspected().members["h0"].gpus == expected


def test_a_new_host_that_lacks_a_gpu_is_not_recorded_as_good(fleet):
    short, whole = (ModelHost(driver=None, kind="", pci_gpus=count, expected_gpus=None) for count in (7, 8))
    done = fleet(short, whole).rollout(limit=["h0"])
    assert (done.statuses["h0"], short.applied, short.state["good"]) == ("skipped", [], None)
    assert "has 7 GPUs, and hosts like it have 8" in done.failures["h0"]


def test_a_machine_with_no_gpu_gets_no_driver_and_does_not_fill_the_bound(fleet):
    login = ModelHost(driver=None, kind="", pci_gpus=0, expected_gpus=None)
    model = fleet(login, ModelHost(), max_unavailable=1)
    planned = RolloutPlan.of(model.propose(), model.policy).hosts[0]
    assert (planned.status, planned.driver_wanted) == ("excluded", None)
    assert not HostCondition.of(model.inspected(), "h0").is_unfit
    assert (model.rollout().outcome, login.applied) == ("succeeded", [])


def test_a_plan_tells_a_first_configuration_from_a_repeat_and_shows_every_change(fleet, capsys):
    hosts = ModelHost(driver=None), ModelHost(driver=NEW, has={}), ModelHost(has={})
    model = fleet(*hosts, settings={NCCL: {"NCCL_NEW": "2"}})
    hosts[1].state["good"] = None
    plan = RolloutPlan.of(model.propose(check_all=True), model.policy)
    for host in plan.hosts:
        assert host.settings[NCCL].after == {"NCCL_NEW": "2"}
        assert host.configured == (host.name == "h2")
        assert list(host.tasks) == ([] if host.name == "h0" else ["nccl : Set nccl_settings"])
    rollout_plan.show(plan)
    shown = capsys.readouterr().out
    assert (shown.count("a first configuration"), shown.count("NCCL_NEW"), "again" in shown) == (2, 3, False)


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        (slurm("IDLE"), "succeeded"),
        (slurm("IDLE+DRAIN", "a bad cable", "root"), "succeeded"),
        (slurm("IDLE+DRAIN", "Kill task failed", "root"), "partial"),
        (slurm("DOWN", "a reason from a later Slurm"), "partial"),
        (slurm("IDLE+DRAIN+INVALID_REG", "Low RealMemory"), "rollback_failed"),
    ],
)
def test_a_rollout_does_not_succeed_while_slurm_keeps_a_node_closed(fleet, line, outcome):
    (model := fleet(host := ModelHost())).rollout()
    host.slurm = line
    assert model.rollout().outcome == outcome


def test_a_labs_host_that_slurm_has_closed_is_not_changed(fleet):
    model = fleet(host := ModelHost(slurm=slurm("IDLE+DRAIN", "Prolog error")))
    model.in_lab = True
    assert ("Prolog error" in model.rollout().failures["h0"], host.applied) == (True, [])


def test_a_journal_and_the_host_records_of_the_first_release_are_resumed_and_rolled_back(fleet, tmp_path):
    states = json.loads((RELEASED / "states.json").read_text())
    model = fleet(*(ModelHost(**fields) for fields in states), recorded=False)
    [journal] = RELEASED.glob("*.jsonl")
    model.path = Path(shutil.copy(journal, tmp_path))
    assert RolloutJournal.read(model.path).statuses == {"h0": "done", "h1": "changing"}
    assert (model.resume().outcome, [host.driver for host in model.hosts.values()]) == ("succeeded", [NEW, NEW])
    undone = model.rollback()
    assert [(host.driver, host.serves) for host in model.hosts.values()] == [(OLD, True)] * 2
    assert all("this machine has no copy" in undone.notes[name] for name in model.hosts)
