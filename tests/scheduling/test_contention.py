"""No GPU has two owners and no stale token is accepted, whatever happens to the holders."""

import subprocess
import sys
from collections import Counter

import pytest

from bulkhead.sandbox.shell import endpoint
from support import contention
from support.commands import REPOSITORY


@pytest.fixture
def compete(empty_sandbox, table_name, tmp_path):
    def run(workers, acquisitions, misfortune, flaw="none"):
        where = (endpoint(empty_sandbox.start()), table_name, tmp_path)
        command = [sys.executable, "-m", "support.contention", *where, workers, acquisitions, misfortune, flaw]
        subprocess.run(list(map(str, command)), cwd=REPOSITORY / "tests", check=True)
        history = contention.read(tmp_path)
        assert [event for event in history if event["event"] == "crashed"] == []
        return history

    return run


@pytest.mark.parametrize(
    ("workers", "acquisitions", "misfortune"),
    [(12, 120, 0.08), pytest.param(32, 1500, 0.03, marks=pytest.mark.exhaustive)],
)
def test_processes_that_are_killed_and_paused_never_share_a_gpu(compete, workers, acquisitions, misfortune):
    history = compete(workers, acquisitions, misfortune)
    seen = Counter(event["event"] for event in history)
    print(dict(seen))
    assert contention.violations(history) == []
    assert seen["granted"] >= acquisitions
    assert min(seen["killed"], seen["paused"], seen["refused"]) > 0


@pytest.mark.exhaustive
@pytest.mark.parametrize(("flaw", "finding"), [("unconditional", "both owned"), ("unfenced", "stale token")])
def test_the_same_run_exposes_a_flaw(compete, flaw, finding):
    assert any(finding in violation for violation in contention.violations(compete(20, 150, 0.15, flaw)))


@pytest.mark.parametrize(
    ("events", "findings"),
    [
        ("granted 1 0, accepted 1 0, idle 1 0, granted 2 0, refused 1 0, granted 3 1.0, granted 4 1.1", []),
        ("idle 1 0, granted 2 0, granted 1 0", []),
        ("granted 1 0, granted 2 0.1, idle 1 0", ["1 and 2 both owned a GPU"]),
        ("granted 1 0, busy 1 0, granted 2 0", ["1 and 2 both owned a GPU"]),
        ("granted 1 0, granted 1 1", ["1 was granted twice"]),
        ("granted 1 0, idle 1 0, accepted 1 0", ["the stale token 1 was accepted"]),
    ],
)
def test_the_checker_of_histories(events, findings):
    parts = (event.split() for event in events.split(", "))
    history = [{"event": a, "token": int(b), "devices": [list(map(int, c.split(".")))]} for a, b, c in parts]
    assert contention.violations(history) == findings
