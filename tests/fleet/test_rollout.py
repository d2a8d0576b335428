"""The rollout's decisions, on hosts in memory. tests/hosts has it on real ones."""

import json
import os
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bulkhead.errors import BulkheadError
from bulkhead.fleet.journal import FORMAT_VERSION, RolloutJournal
from support.model_fleet import NEW, OLD, ROLES, Killed, ModelFleet, ModelHost

NEWER = "590.1.1"


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """Eight alike hosts, h0 to h7, but for the given ones. The waves are h0; h1 h2; h3 to h6; h7."""
    monkeypatch.setattr(os, "fsync", lambda _: None)

    def make(odd=None, **policy):
        hosts = {f"h{number}": ModelHost() for number in range(8)} | (odd or {})
        return ModelFleet(tmp_path, hosts, **{"max_unavailable": 4} | policy)

    return make


def drivers(fleet):
    return [host.driver for host in fleet.hosts.values()]


def all_serve(fleet):
    return all(host.serves and not host.state["holder"] for host in fleet.hosts.values())


def test_a_good_driver_reaches_every_host_once_and_then_nothing_is_left_to_do(fleet):
    done = (model := fleet()).rollout()
    assert (done.outcome, [len(wave["hosts"]) for wave in done.waves]) == ("succeeded", [1, 2, 4, 1])
    assert model.rollout().waves == []
    assert [host.applied for host in model.hosts.values()] == [[NEW]] * 8
    assert all_serve(model)


def test_a_failed_canary_stops_the_rollout_whatever_the_budget(fleet):
    done = (model := fleet({"h0": ModelHost(breaks_on=[NEW])}, max_failures=8)).rollout()
    assert (done.outcome, done.rollback_reason) == ("rolled_back", "the canary h0 failed")
    assert [host.applied for host in model.hosts.values()] == [[NEW, OLD], *[[]] * 7]
    assert all_serve(model)


@pytest.mark.parametrize(
    ("budget", "outcome", "upgraded"), [(0, "rolled_back", 0), (1, "partial", 7), ("13%", "partial", 7)]
)
def test_a_later_failure_spends_the_budget(fleet, budget, outcome, upgraded):
    model = fleet({"h4": ModelHost(breaks_on=[NEW])}, max_failures=budget)
    assert (model.rollout().outcome, drivers(model).count(NEW)) == (outcome, upgraded)
    assert all_serve(model)


def test_a_host_that_breaks_after_its_wave_spends_the_budget_too(fleet):
    model = fleet()
    model.on_effect = lambda: model.hosts["h3"].applied and setattr(model.hosts["h0"], "breaks_on", [NEW])
    done = model.rollout()
    assert (done.outcome, drivers(model)) == ("rolled_back", [OLD] * 8)
    assert done.failures["h0"].startswith("after its wave")


@pytest.mark.parametrize(("budget", "outcome", "waves"), [(0, "stopped", []), (1, "partial", [1, 2, 3, 1])])
def test_an_unreachable_host_spends_the_budget_and_narrows_the_waves(fleet, budget, outcome, waves):
    done = fleet({"h7": ModelHost(reachable=False)}, max_failures=budget).rollout()
    assert (done.outcome, [len(wave["hosts"]) for wave in done.waves]) == (outcome, waves)


def test_a_host_left_out_still_fills_the_bound(fleet):
    model = fleet({"h7": ModelHost(reachable=False)}, max_unavailable=1)
    assert (model.rollout(limit=["h0"]).outcome, drivers(model)) == ("blocked", [OLD] * 8)
    model.hosts["h7"].reachable = True
    assert (model.rollout(limit=["h0"]).outcome, drivers(model)) == ("succeeded", [NEW, *[OLD] * 7])


def test_a_host_that_will_not_drain_is_given_back_untouched_and_another_is_the_canary(fleet):
    done = (model := fleet({"h0": ModelHost(drains=False)}, max_failures=1)).rollout()
    assert (done.outcome, done.statuses["h0"], model.hosts["h0"].applied) == ("partial", "skipped", [])
    assert [wave["hosts"] for wave in done.waves if wave["canary"]] == [["h0"], ["h1"]]
    assert all_serve(model)


def test_a_host_that_cannot_be_restored_stays_drained_until_a_rollback_works(fleet):
    model = fleet()
    host = model.hosts["h1"]
    model.on_effect = lambda: host.applied and setattr(host, "breaks_on", [NEW, OLD])
    host.breaks_on = [NEW]
    done = model.rollout()
    assert (done.outcome, done.hosts_with("stranded"), list(done.notes)) == ("rollback_failed", ["h1"], ["h1"])
    assert [name for name, host in model.hosts.items() if host.state["drained"] or not host.scheduled] == ["h1"]
    model.on_effect, host.breaks_on = lambda: None, []
    assert model.rollback().outcome == "rolled_back"
    assert all_serve(model)


def test_new_hosts_have_nothing_to_return_to(fleet):
    hosts = {f"h{number}": ModelHost(driver=None, breaks_on=[NEW] * (number == 2)) for number in range(8)}
    done = fleet(hosts).rollout()
    assert (done.hosts_with("kept"), done.notes) == (["h0", "h1"], {"h2": "it has no earlier configuration"})


def test_a_host_that_was_set_up_by_other_means_gets_its_driver_back(fleet):
    model = fleet({"h0": ModelHost(breaks_on=[NEW])}, recorded=False)
    assert (model.rollout().outcome, model.hosts["h0"].applied) == ("rolled_back", [NEW, OLD])


def test_rollouts_are_undone_newest_first(fleet):
    model = fleet()
    first, second = model.rollout(), model.rollout(NEWER)
    with pytest.raises(BulkheadError, match=f"{second.id} has changed h0 since"):
        model.rollback(first.path)
    assert all_serve(model)
    for undone, driver in ((second, NEW), (first, OLD)):
        assert (model.rollback(undone.path).outcome, drivers(model)) == ("rolled_back", [driver] * 8)


def test_two_rollouts_cannot_share_a_host(fleet):
    model = fleet({"h5": ModelHost()})
    model.hosts["h5"].state["holder"] = "another"
    with pytest.raises(BulkheadError, match="h5 is held by the rollout another"):
        model.rollout()
    assert [host.state["holder"] for host in model.hosts.values()] == [*[None] * 5, "another", None, None]
    assert drivers(model) == [OLD] * 8


def test_a_rollout_that_was_taken_over_does_not_go_on_with_its_old_plan(fleet):
    model = fleet()
    model.kill_at = 30
    with pytest.raises(Killed):
        model.rollout()
    stale = model.path
    for host in model.hosts.values():
        host.state["holder"] = None
    newer = model.rollout(NEWER)
    model.path = stale
    with pytest.raises(BulkheadError, match=f"{newer.id} has changed h0 since"):
        model.resume()
    assert (drivers(model), all_serve(model)) == ([NEWER] * 8, True)


def test_a_host_cannot_set_the_controllers_variables_through_its_record(fleet):
    model = fleet({"h1": ModelHost(breaks_on=[NEW])})
    forged = {"ansible_connection": "local", "nccl_settings": {"A": "{{ 1 }}", "B": {"__ansible_vault": "x"}}}
    model.hosts["h1"].state["good"]["configuration"]["settings"] |= forged
    variables = ROLES.variables(model.rollout().members["h1"].before.configuration)
    assert "ansible_connection" not in variables
    assert variables["nccl_settings"] == {"A": {"__ansible_unsafe": "{{ 1 }}"}, "B": {}}
    model.hosts["h1"].state["good"] = {"configuration": 7}
    assert "makes no sense" in model.rollout().failures["h1"]


@pytest.mark.parametrize("harm", ["degrades_on", "vanishes_on"])
def test_a_kill_does_not_excuse_the_canary(fleet, harm):
    model = fleet({f"h{number}": ModelHost(**{harm: [NEW]}) for number in range(8)}, max_failures=3)
    model.killed_when(lambda: model.hosts["h0"].applied)
    assert model.resume().rollback_reason == "the canary h0 failed"
    assert [name for name, host in model.hosts.items() if host.applied] == ["h0"]


def test_a_host_that_its_scheduler_has_drained_is_marked_whenever_the_kill_comes(fleet):
    model = fleet()
    model.killed_when(lambda: not model.hosts["h0"].scheduled)
    assert model.hosts["h0"].state["drained"]


def test_a_rollback_has_a_canary_too(fleet):
    (model := fleet()).rollout()
    for host in model.hosts.values():
        host.breaks_on = [OLD]
    done = model.rollback()
    assert (done.outcome, done.hosts_with("stranded"), drivers(model)) == ("rollback_failed", ["h0"], [OLD, *[NEW] * 7])


@pytest.mark.parametrize(("field", "value"), [("obstacles", ["its disk is full"]), ("drains", False)])
def test_a_working_host_that_cannot_be_rolled_back_stays_in_service(fleet, field, value):
    (model := fleet()).rollout()
    setattr(model.hosts["h2"], field, value)
    done = model.rollback()
    assert (done.outcome, list(done.notes), drivers(model).count(OLD)) == ("rollback_failed", ["h2"], 7)
    assert all_serve(model)
    setattr(model.hosts["h2"], field, getattr(ModelHost, field))
    assert model.rollback().outcome == "rolled_back"


def test_a_rollback_counts_the_fleet_as_it_is_now(fleet):
    (model := fleet(max_unavailable=1)).rollout()
    model.hosts["new"] = ModelHost(reachable=False)
    assert (model.rollback().outcome, drivers(model)[:8]) == ("rollback_failed", [NEW] * 8)
    del model.hosts["new"], model.hosts["h3"]
    assert (model.rollback().outcome, drivers(model)) == ("rolled_back", [OLD] * 7)


def test_a_host_that_missed_the_end_of_a_rollout_is_not_held_for_ever(fleet):
    first = (model := fleet()).rollout()
    model.hosts["h3"].state["holder"] = first.id
    assert (model.rollout(NEWER).outcome, all_serve(model)) == ("succeeded", True)


def test_a_host_returns_to_the_driver_that_it_ran_and_not_to_a_stale_record(fleet):
    model = fleet({"h0": ModelHost(breaks_on=[NEW])})
    model.hosts["h0"].driver = "580.82.07"
    assert (model.rollout().outcome, model.hosts["h0"].driver) == ("rolled_back", "580.82.07")


HOSTS = st.builds(
    ModelHost,
    tenant=st.sampled_from("ab"),
    zone=st.sampled_from("xy"),
    kind=st.sampled_from(["h100", "l40s"]),
    breaks_on=st.sampled_from([(), (), (), (NEW,)]),
)


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(HOSTS, min_size=3, max_size=7), st.integers(1, 3), st.integers(0, 2), st.integers(1, 110))
def test_after_a_kill_at_any_moment_resume_keeps_every_promise(fleet, tmp_path, hosts, bound, budget, moment):
    named = {f"h{number}": host for number, host in enumerate(hosts)}
    model = ModelFleet(tmp_path, named, max_unavailable=bound, max_failures=budget)
    model.kill_at = moment
    with suppress(Killed):
        model.rollout()
    model.kill_at = None
    finished = (done := RolloutJournal.read(model.path)).hosts_with("done")
    done = done if done.outcome else model.resume()

    assert all_serve(model)
    assert [named[name].applied.count(NEW) for name in finished] == [1] * len(finished)
    if done.outcome == "rolled_back":
        assert set(drivers(model)) == {OLD}
    else:
        assert drivers(model) == [OLD if host.breaks_on else NEW for host in hosts]
        assert sum(bool(host.breaks_on) for host in hosts) <= budget
    for kind in {host.kind for host in hosts} - {host.kind for host in hosts if not host.breaks_on}:
        assert sum(NEW in host.applied for host in hosts if host.kind == kind) <= 1


def test_a_journal_opens_with_half_a_last_line_and_names_other_damage(fleet):
    model = fleet()
    model.kill_at = 30
    with pytest.raises(Killed):
        model.rollout()
    model.path.write_text(model.path.read_text() + '{"event": "sta')
    assert model.resume().outcome == "succeeded"
    first, *rest = model.path.read_text().splitlines(keepends=True)
    for lines, message in (
        ([first, "{]\n", *rest], r"jsonl:2 is damaged"),
        ([json.dumps(json.loads(first) | {"format": FORMAT_VERSION + 1}) + "\n"], "newer Bulkhead"),
    ):
        model.path.write_text("".join(lines))
        with pytest.raises(BulkheadError, match=message):
            RolloutJournal.read(model.path)
