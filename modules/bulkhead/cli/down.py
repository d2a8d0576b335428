from typing import Annotated

import typer

from bulkhead.cli import options


def down(
    lab: options.Lab = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Only stop it: `up` or `env` starts it again as it was.")
    ] = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Stop the sandbox and delete it, with everything in it."""
    lab_file = options.read_lab(lab)

    from bulkhead.cli.target import mention_others, sandbox_of
    from bulkhead.report import terminal

    sandbox, name = sandbox_of(lab_file, "down"), lab_file.lab.name
    found = sandbox.folder.path.exists()
    if not keep:
        options.confirm(f"deletes the sandbox of {name} and everything in it", yes=yes)
    if found:
        with sandbox.project.exclusively("down"):
            sandbox.stop() if keep else sandbox.remove()
    else:
        mention_others(sandbox)
    if as_json:
        terminal.document({"lab": name, "sandbox": "stopped" if found and keep else "absent"})
    else:
        terminal.say(
            f"{'Stopped' if keep else 'Deleted'} the sandbox of {name}." if found else f"{name} has no sandbox."
        )
