from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options


def outputs(
    owner: options.Stack = None,
    keys: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY]...", help="Print only these values, such as cluster.name.")
    ] = None,
    lab: options.Lab = None,
    as_json: options.Json = False,
) -> None:
    """Show the IDs, names and addresses that the stacks export."""
    opened = options.open_lab(lab)
    values = app.stacks.output_values(opened, owner, keys) if owner and keys else app.stacks.outputs(opened, owner)
    if as_json:
        report.terminal.print_json(values)
    elif keys:
        print(*map(report.terminal.printable, values.values()), sep="\t")
    else:
        report.terminal.table(["", ""], app.stacks.flattened(values))
