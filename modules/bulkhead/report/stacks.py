"""A lab's status and the checks of `doctor`, for the terminal."""

from typing import TYPE_CHECKING

from rich.text import Text

from bulkhead.report import terminal

if TYPE_CHECKING:
    from bulkhead.app.preparation import DoctorResult
    from bulkhead.app.stacks import LabStatus

_HOLDERS = {True: "is running", False: "has died", None: "is on another machine"}
_CHECK_STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}


def show_status(status: "LabStatus", region: str) -> None:
    name = status.lab
    headlines = {
        None: f"{name} deploys to AWS in {region}.",
        "running": f"The sandbox of {name} is running at {status.endpoint} (process {status.pid}).",
        "stopped": f"The sandbox of {name} is stopped; `bulkhead env` or `up` starts it as it was.",
        "absent": f"{name} has no sandbox; deploy one with `bulkhead up`.",
    }
    terminal.say(headlines[status.sandbox])
    if any(stack.updated or stack.resources for stack in status.stacks):
        rows = ([stack.name, stack.updated or "-", str(stack.resources)] for stack in status.stacks)
        terminal.table(["Stack", "Updated", "Resources"], rows, numbers_from=2)
    for stack in status.stacks:
        notes = [f"is locked by {lock.holder}, which {_HOLDERS[lock.alive]}" for lock in stack.locks]
        notes += [f"has not finished {op.operation} {op.type} {op.name}" for op in stack.pending or ()]
        for note in notes:
            terminal.say(terminal.printable(f"{stack.name} {note}."))


def show_checks(result: "DoctorResult") -> None:
    rows = ((Text(check.status, _CHECK_STYLES[check.status]), check.name, check.detail) for check in result.checks)
    terminal.table(["", "", ""], rows)
