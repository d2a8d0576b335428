"""The `bulkhead` command. Each command parses its arguments, calls a use case in `app`, and has `report` render it.

`app` and `report` load their modules on first use, so `--help` is instant and a command imports only what it runs.
"""
