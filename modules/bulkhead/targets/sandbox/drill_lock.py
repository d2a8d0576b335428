"""Keep real work and drills apart. A drill ends by restoring the sandbox, which would undo any work done meanwhile."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bulkhead.errors import BulkheadError
from bulkhead.progress import Progress
from bulkhead.spec.load import LAB_VARIABLE


@contextmanager
def outside_drills(home: Path, command: str, progress: Progress) -> Iterator[None]:
    """Refuse a command that changes a sandbox during a drill, and keep a drill from starting until the command ends.

    The drill's own commands are not refused. Enter this before the project's lock, as a drill does.
    """
    with _locked(home, fcntl.LOCK_SH, "a drill is copying the sandbox", progress):
        if would_be_undone(home):
            raise BulkheadError(
                f"a drill is under way in the sandbox of {home.name}, and its end would undo `bulkhead {command}`, so "
                "nothing was changed; wait for it, or end a practice with `bulkhead rehearse --check` or `--abandon`"
            )
        yield


def would_be_undone(home: Path) -> bool:
    """Return whether a drill is under way, and this is not its own command, whose environment names its lab."""
    drill, named = (home / "drill").resolve(), os.environ.get(LAB_VARIABLE)
    return (drill / "saved").exists() and not (named and Path(named).resolve().is_relative_to(drill))


@contextmanager
def without_other_work(home: Path, progress: Progress) -> Iterator[None]:
    """Wait for the commands that are changing the sandbox, so that a drill's copy has the whole of their work."""
    with _locked(home, fcntl.LOCK_EX, "another command is changing the sandbox", progress):
        yield


@contextmanager
def _locked(home: Path, kind: int, cause: str, progress: Progress) -> Iterator[None]:
    """Hold the sandbox's work lock, shared or exclusively. If that means waiting, report `cause` first."""
    home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with Path(f"{home}.work.lock").open("ab") as lock:
        try:
            fcntl.flock(lock, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            progress.note(f"Waiting, as {cause}.")
            fcntl.flock(lock, kind)
        yield
