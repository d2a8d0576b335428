"""An error that ends a command, for the terminal and as JSON."""

from bulkhead import report
from bulkhead.app.deployment.results import RefusedError
from bulkhead.errors import BulkheadError
from bulkhead.report import terminal


def show(error: BulkheadError, *, as_json: bool) -> None:
    """Print the error on stderr, after the preview that explains it if it is a refusal. JSON goes to stdout."""
    if isinstance(error, RefusedError):
        _show_preview(error)
    terminal.error(str(error))
    if as_json:
        details = _refusal_fields(error) if isinstance(error, RefusedError) else error.details()
        terminal.print_json({"error": str(error), **details})


def _show_preview(error: RefusedError) -> None:
    with terminal.aside():
        if error.review:
            report.review.show(error.review, report.review.headline(error.review))
        else:
            report.verdict.show_findings(error.findings, error.waived)


def _refusal_fields(error: RefusedError) -> dict[str, object]:
    fields = report.runs.fields(error.run, resources=report.review.resources(error.resources))
    if error.review:
        # `changes` counts what was done, which is nothing, and `access` has another shape in the JSON of `up`.
        reviewed = report.review.fields(error.review)
        return fields | {key: value for key, value in reviewed.items() if key not in ("changes", "access")}
    return fields | (report.verdict.findings_fields(error.findings, error.waived) if error.findings else {})
