from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options


def doctor(
    lab: options.Lab = None,
    request_quotas: Annotated[
        bool, typer.Option("--request-quotas", help="Ask AWS to raise each quota that is too low for the lab.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Check that this machine can deploy the lab, and that AWS has the quotas and the instance types for it."""
    result = app.preparation.doctor(options.open_lab(lab, warn=True), request_quotas=request_quotas)
    if as_json:
        report.results.print_result(result)
    else:
        report.stacks.show_checks(result)
    raise typer.Exit(0 if result.ok else 1)
