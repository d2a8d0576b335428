from bulkhead import app, report
from bulkhead.cli import options


def reset(lab: options.Lab = None, yes: options.Yes = False, as_json: options.Json = False) -> None:
    """Return the sandbox to the state in which `up` last left it. Leases end first, with their jobs."""
    result = app.teardown.reset(options.open_lab(lab), yes=yes)
    if as_json:
        report.results.print_result(result)
    else:
        duration = report.terminal.duration(result.seconds)
        report.terminal.say(f"The sandbox of {result.lab} is as it was deployed ({duration}).")
