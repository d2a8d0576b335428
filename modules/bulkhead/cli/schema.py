def schema() -> None:
    """Print the lab file's JSON Schema, for editors."""
    from bulkhead.report import terminal
    from bulkhead.spec import load

    terminal.document(load.json_schema())
