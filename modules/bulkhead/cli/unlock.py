from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options


def unlock(
    owner: options.Stack = None,
    elsewhere: Annotated[
        bool, typer.Option("--dead-elsewhere", help="You have made sure that a holder on another machine has died.")
    ] = False,
    lab: options.Lab = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Remove the locks that dead commands have left on stacks. A live holder keeps its lock."""
    result = app.stacks.unlock(options.open_lab(lab), owner, dead_elsewhere=elsewhere, yes=yes)
    if as_json:
        report.results.print_result(result)
        return
    for lock in result.unlocked:
        report.terminal.say(report.terminal.printable(f"Unlocked {lock.stack}, which {lock.holder} held."))
    if not result.unlocked:
        report.terminal.say("No stack is locked.")
