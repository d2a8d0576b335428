from bulkhead import app, report
from bulkhead.cli import options


def validate(lab: options.Lab = None, as_json: options.Json = False) -> None:
    """Check the lab file, and AWS's limits for it. Nothing is changed or fetched."""
    opened = options.open_lab(lab, warn=True)
    result = app.preparation.validate(opened)
    if as_json:
        report.results.print_result(result)
    else:
        tenants = f"{len(result.tenants)} tenant{'' if len(result.tenants) == 1 else 's'}"
        report.terminal.say(
            f"{result.file} is valid: {result.lab}, {tenants}, {result.target} in {opened.spec.region}."
        )
