import os
import shlex
import sys
from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options


def env(
    lab: options.Lab = None,
    account: Annotated[
        str, typer.Option(metavar="NAME", help="Act in this account: management, audit, platform or a tenant's name.")
    ] = "management",
    role: Annotated[
        str | None,
        typer.Option(
            "--role",
            metavar="ROLE",
            help="Act as this role of the account, such as deploy. Default: its administrator.",
        ),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Point boto3, the AWS CLI, pulumi and kubectl at the sandbox: eval "$(bulkhead env)"."""
    try:
        variables = app.shells.env(options.open_lab(lab), account, role)
    except BaseException:
        if not as_json and not sys.stdout.isatty():
            print("false")  # An `eval` of nothing succeeds, and a script would go on with the user's real credentials.
        raise
    if as_json:
        report.terminal.print_json(variables)
        return
    # What is left of the user's own settings, such as one service's endpoint, would outrank ours.
    others = os.environ.keys() - variables
    if stale := sorted(name for name in others if name.startswith("AWS_") and name.isidentifier()):
        print("unset", *stale)
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
