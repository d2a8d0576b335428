import os
import shlex
from typing import Annotated

import typer

from bulkhead.cli import options


def env(
    lab: options.Lab = None,
    account: Annotated[
        str, typer.Option(metavar="NAME", help="management, audit, platform or a tenant's name.")
    ] = "management",
    as_json: options.Json = False,
) -> None:
    """Point boto3, the AWS CLI and pulumi at the sandbox: eval "$(bulkhead env)"."""
    lab_file = options.read_lab(lab)

    from bulkhead.cli.target import sandbox_of
    from bulkhead.report import terminal

    variables = sandbox_of(lab_file, "env").variables(account)
    if as_json:
        terminal.document(variables)
        return
    # What is left of the user's own settings, such as one service's endpoint, would outrank ours.
    if stale := sorted(
        name for name in os.environ.keys() - variables if name.startswith("AWS_") and name.isidentifier()
    ):
        print("unset", *stale)
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
