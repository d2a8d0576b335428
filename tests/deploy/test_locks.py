"""One writer to a stack."""

import shutil
import signal
import subprocess

import pytest

from support.locks import lock

FIRST, STACK = "sandbox.organization", "sandbox.us-east-1.tenant.tenant-a"


@pytest.fixture
def engine(tmp_path):
    """A live process by the engine's name."""
    with subprocess.Popen([shutil.copy(shutil.which("sleep"), tmp_path / "pulumi"), "900"]) as process:
        yield process
        process.kill()


def test_a_second_writer_waits_for_a_live_holder_whom_unlock_refuses(copy, engine):
    held = lock(copy, FIRST, engine.pid)
    assert f"(process {engine.pid}," in copy.run("unlock", "--dead-elsewhere", "--yes", status=1).stderr
    with copy.start("up", "--no-verify") as second:
        assert "locked by ci@" in next(line for line in second.stderr if f"Waiting for {FIRST}" in line)
        assert held.exists()
        engine.kill()
        engine.wait()
        assert any("has since died" in line for line in second.stderr)
        assert any(f"{FIRST}: done" in line for line in second.stderr)
        second.send_signal(signal.SIGINT)  # the other stacks would show no more
        second.communicate()


@pytest.mark.exhaustive
def test_a_stack_that_stays_locked_stops_no_other_and_is_named(copy):
    held = lock(copy, STACK, 1, "another-machine")
    copy.variables["BULKHEAD_LOCK_WAIT"] = "0"
    result = copy.json("up", status=1)
    assert result["rerun"] == [STACK]
    assert [stack["outcome"] for stack in result["stacks"]].count("done") == 3
    assert "--dead-elsewhere" in copy.run("unlock", status=1).stderr
    assert copy.json("unlock", "tenant-a", "--dead-elsewhere", "--yes")["unlocked"][0]["stack"] == STACK
    assert not held.exists()
