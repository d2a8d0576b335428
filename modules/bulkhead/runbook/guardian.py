"""Allow one drill at a time in a sandbox, and keep a process ready that undoes it if its command is killed."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bulkhead import folders, processes
from bulkhead.deploy.project import lock_wait_seconds
from bulkhead.errors import BulkheadError
from bulkhead.progress import Progress
from bulkhead.runbook.record import DrillFolder, DrillOwner
from bulkhead.runbook.workspace import DRILL_VARIABLE

# It waits for its stdin to close. If the record in $1 then still has the token in $0, it runs the other arguments.
_GUARDIAN_SCRIPT = 'record=$1; shift; read -r _; ! grep -qs "$0" "$record" || exec "$@"'


@contextmanager
def only_drill(home: Path, progress: Progress) -> Iterator[None]:
    """Wait until no other command is running a drill in the sandbox at `home`, and keep others out meanwhile."""
    if DRILL_VARIABLE in os.environ:
        raise BulkheadError("a drill cannot start another")
    home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(f"{home}.drill.lock")
    try:
        lock.acquire(timeout=0.5)
    except Timeout:
        progress.note("Waiting, as another drill is running in this sandbox.")
        try:
            lock.acquire(timeout=lock_wait_seconds())
        except Timeout:
            raise BulkheadError("another drill is still running; run this again once it has finished") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def guarded(lab_path: Path, home: Path) -> Iterator[DrillOwner]:
    """Start a guardian, and yield the owner to put in the record of any drill that it should undo.

    The guardian waits on a pipe, which the kernel closes however this process ends.
    """
    token = secrets.token_hex(8)
    undo = [sys.executable, "-Pm", "bulkhead", "rehearse", "--lab", str(lab_path.resolve()), "--after-kill", token]
    guardian = processes.start(
        ["sh", "-c", _GUARDIAN_SCRIPT, token, DrillFolder.within(home).record_path, *undo],
        environment={**os.environ, "BULKHEAD_HOME": str(folders.home()), "BULKHEAD_CACHE": str(folders.cache())},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        yield DrillOwner(token=token, guardian=guardian.pid)
    finally:
        assert guardian.stdin
        guardian.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # It outlives this command if it has a drill to undo.
            guardian.wait(0.5)


def is_running(owner: DrillOwner) -> bool:
    """Return whether an owner's guardian still runs. It does not if, for example, the machine has restarted."""
    return processes.find(owner.guardian, owner.token) is not None
