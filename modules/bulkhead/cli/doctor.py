from dataclasses import asdict

import typer

from bulkhead.cli import options

_STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}


def doctor(lab: options.Lab = None, as_json: options.Json = False) -> None:
    """Check that this machine can deploy the lab. Nothing is changed or fetched."""
    lab_file = options.read_lab(lab, warn=True)

    from rich.text import Text

    from bulkhead.cli.target import Target
    from bulkhead.deploy import machine
    from bulkhead.programs import manifest
    from bulkhead.report import terminal

    target = Target(lab_file)
    needed = [each for name, each in manifest.programs().items() if target.sandbox or name != manifest.AWS_PROVIDER]
    checks = list(machine.checks(needed))
    checks.append(machine.attempt(target.lab.target, target.sandbox.health if target.sandbox else target.check))
    healthy = all(check.status != "problem" for check in checks)
    if as_json:
        terminal.document({"ok": healthy, "checks": list(map(asdict, checks))})
    else:
        terminal.table(["", "", ""], ([Text(c.status, _STYLES[c.status]), c.name, c.detail] for c in checks))
    raise typer.Exit(0 if healthy else 1)
