"""Real work and drills are kept apart, because the end of a drill undoes whatever was done meanwhile."""

import threading

import pytest

from bulkhead.deploy.project import Project
from bulkhead.errors import BulkheadError
from bulkhead.progress import Progress
from bulkhead.runbook.record import DrillFolder
from bulkhead.spec import load
from bulkhead.targets.sandbox.drill_lock import outside_drills, without_other_work
from support.labs import SMALLEST


@pytest.fixture
def home(user, monkeypatch):
    monkeypatch.setenv("BULKHEAD_HOME", str(user.home))
    user.write_lab(SMALLEST)
    return Project.of(load.loads(SMALLEST).lab).home


def test_only_the_drills_own_shell_may_change_the_sandbox(user, home, monkeypatch):
    def attempt():
        with outside_drills(home, "up", Progress()):
            return "done"

    assert attempt() == "done"
    drill = DrillFolder.within(home)
    drill.savepoint.mkdir(parents=True)
    with pytest.raises(BulkheadError, match="its end would undo `bulkhead up`"):
        attempt()
    with monkeypatch.context() as in_its_shell:
        in_its_shell.setenv(load.LAB_VARIABLE, str(drill.path / "work" / "bulkhead.yaml"))
        assert attempt() == "done"
    user.run("rehearse", "--abandon")
    assert attempt() == "done"


def test_a_drill_waits_for_work_that_is_under_way(home):
    events, waiting = [], threading.Event()

    class Waiting(Progress):
        def note(self, message):
            waiting.set()

    def copy():
        with without_other_work(home, Waiting()):
            events.append("copied")
            waiting.set()

    with outside_drills(home, "artifact publish", Progress()):
        (copying := threading.Thread(target=copy)).start()
        waiting.wait()
        events.append("published")
    copying.join()
    assert events == ["published", "copied"]
