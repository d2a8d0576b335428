from pathlib import Path
from typing import Annotated

import typer

from bulkhead import report
from bulkhead.cli import options


def snapshot(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder, or an earlier snapshot.")],
    lab: options.Lab = None,
    plan: options.Plan = False,
    owners: options.Owners = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Save the estate's configuration as JSON files, to check elsewhere or later. They hold no secret."""
    saved = options.open_estate(lab, None, plan, owners).save_snapshot(folder, yes=yes)
    if as_json:
        report.results.print_result(saved)
    else:
        report.terminal.say(f"Wrote {saved.files} files of {len(saved.accounts)} accounts to {folder}.")
    raise typer.Exit(1 if saved.gaps else 0)
