from bulkhead import app, report


def schema() -> None:
    """Print the lab file's JSON Schema, for editors."""
    report.terminal.print_json(app.preparation.schema())
