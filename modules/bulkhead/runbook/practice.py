"""A drill with a person at the keyboard. Each step here is a separate command, and the drill's record joins them."""

from pathlib import Path

from bulkhead.errors import BulkheadError
from bulkhead.runbook.drill_run import DrillRun
from bulkhead.runbook.expectations import expand


def begin(run: DrillRun) -> Path:
    """Inject the fault, hand the drill over to the person, and return the script that their shell should source."""
    try:
        if run.start():
            script = run.workspace.write_entry_script(run.alert_variables)
            run.record.owner = None
            run.save()
            return script
    finally:
        if run.record.owner:
            run.finish()
    raise BulkheadError(f"{run.drill.name} could not be set up: {run.timeline.failures[0].message}")


def next_hint(run: DrillRun) -> list[str]:
    """Give one more hint if there is one, and return all that have been given."""
    hints, record = run.drill.fault.hints, run.record
    record.hints = min(record.hints + 1, len(hints))
    run.save()
    return [expand(hint, lambda name: record.alert.get(name, f"${name}")) for hint in hints[: record.hints]]


def grade(run: DrillRun) -> bool:
    """Grade the repair, and return whether the practice is over: it has passed, or a reset has removed the fault."""
    run.record.checks += 1
    run.grade()
    run.save()
    return run.timeline.passed or run.was_reset()
