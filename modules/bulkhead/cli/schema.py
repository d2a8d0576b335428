from bulkhead import app, report


def schema() -> None:
    """Print the lab file's JSON Schema, for editors."""
    report.terminal.document(app.preparation.schema())
