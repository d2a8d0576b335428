from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options


def down(
    lab: options.Lab = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Only stop the sandbox: `up` or `env` starts it again as it was.")
    ] = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Delete the sandbox, with everything in it. On AWS, snapshot and delete what runs, and keep all other data."""
    result = app.teardown.down(options.open_lab(lab), keep=keep, yes=yes)
    if not isinstance(result, app.teardown.SandboxDownResult):
        report.runs.show(result, as_json=as_json, kept=result.kept)
        if result.ok and not as_json:
            kept = ", ".join(result.kept)
            report.terminal.say(f"Kept: {kept}. `bulkhead up` builds the rest again, with empty disks and databases.")
        raise typer.Exit(0 if result.ok else 1)
    if as_json:
        report.results.print_result(result)
    elif result.existed:
        report.terminal.say(f"{'Stopped' if keep else 'Deleted'} the sandbox of {result.lab}.")
    else:
        report.terminal.say(f"{result.lab} has no sandbox.")
