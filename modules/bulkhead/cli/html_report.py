from pathlib import Path
from typing import Annotated

import typer

from bulkhead import report
from bulkhead.cli import options
from bulkhead.errors import InputError
from bulkhead.files import write_atomically


def html_report(
    file: Annotated[Path, typer.Argument(metavar="FILE.html", help="The page to write.")],
    lab: options.Lab = None,
    snapshot: options.Snapshot = None,
    plan: options.Plan = False,
    owners: options.Owners = None,
    pulumi: options.Pulumi = None,
    terraform: options.Terraform = None,
    account: options.Account = None,
    as_json: options.Json = False,
) -> None:
    """Verify, and write the topology, the access matrix and the findings as one HTML page."""
    if file.suffix.lower() not in (".html", ".htm") or file.is_dir():
        raise InputError(f"{file}: the report is a page; give it a file name that ends in .html")
    estate = options.open_estate(lab, snapshot, plan, owners, pulumi, terraform, account)
    result = estate.verify()
    write_atomically(file, report.page.render(result, estate.model, estate.ownership, estate.description), mode=0o644)
    if as_json:
        report.terminal.print_json({"file": file, **report.verdict.fields(result)})
    else:
        report.terminal.say(f"{report.verdict.headline(result, estate.description)} Wrote {file}.")
    raise typer.Exit(0 if result.verdict == "holds" else 1)
