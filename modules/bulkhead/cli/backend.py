from bulkhead import app, report
from bulkhead.cli import options


def backend(lab: options.Lab = None, yes: options.Yes = False, as_json: options.Json = False) -> None:
    """Create the versioned bucket and the KMS key for the state of a lab on AWS. It is needed once."""
    opened = options.open_lab(lab)
    result = app.preparation.create_backend(opened, yes=yes)
    if as_json:
        report.results.print_result(result)
    else:
        goes = "now goes" if result.created else "already goes"
        report.terminal.say(f"The state of {opened.spec.name} {goes} to {result.url}")
