"""The options that commands share, and what each of them does."""

import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bulkhead import app, folders, report
from bulkhead.errors import BulkheadError, InputError

if TYPE_CHECKING:
    from bulkhead.app.callbacks import Callbacks
    from bulkhead.app.context import LabContext
    from bulkhead.app.estates import EstateView
    from bulkhead.spec.load import LabFile


Lab = Annotated[
    Path | None,
    typer.Option(
        "--lab", metavar="FILE", help="The lab file, or `bundled`. Default: the nearest bulkhead.yaml, here or above."
    ),
]
Snapshot = Annotated[Path | None, typer.Option("--snapshot", metavar="DIR", help="Read a snapshot, and no cloud.")]
Plan = Annotated[bool, typer.Option("--plan", help="Read what the Pulumi program would make, and no cloud.")]
Owners = Annotated[
    Path | None, typer.Option("--owners", metavar="FILE", help="Who owns what, in an estate that is not a lab.")
]
AllowDataLoss = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Allow the loss that a finding names, such as tenant-a/rds.Instance/database."),
]
LiftDenial = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Remove this Deny, which somebody has added by hand. It can be repeated."),
]
Stack = Annotated[
    str | None, typer.Argument(metavar="[STACK]", help="One stack: organization, platform or a tenant's name.")
]
Only = Annotated[
    list[str] | None,
    typer.Option(metavar="STACK", help="Work on this stack and no other: organization, platform or a tenant's name."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Memory = Annotated[
    float | None,
    typer.Option(metavar="GIB", help="Run as many tenants at once as fit in this. Default: 7, or what is free."),
]


def callbacks() -> "Callbacks":
    return report.callbacks.TerminalCallbacks()


def open_lab(path: Path | None, *, warn: bool = False) -> "LabContext":
    """Open the lab that `--lab` names, or the nearest one, for a user at a terminal."""
    return app.context.LabContext.open(path, callbacks(), warn=warn)


def open_estate(lab: Path | None, snapshot: Path | None, plan: bool, owners: Path | None) -> "EstateView":
    """Return the estate that `--lab`, `--snapshot`, `--plan` and `--owners` choose. It is read on first use."""
    if plan and (snapshot or owners):
        raise InputError(f"--plan reads the lab's own program; leave out {'--snapshot' if snapshot else '--owners'}")
    if snapshot:
        return app.estates.of_snapshot(snapshot, callbacks(), lab=lab, owners_file=owners)
    if lab and owners:
        raise InputError("--lab and --owners each say who owns what; give one of them")
    if owners:
        return app.estates.of_accounts(owners, callbacks())
    return app.estates.of_plan(open_lab(lab)) if plan else app.estates.of_cloud(open_lab(lab))


def read_lab(path: Path | None, *, warn: bool = False) -> "LabFile":
    from bulkhead.report import terminal
    from bulkhead.spec import discovery, load

    found = discovery.find(path)
    # Whoever has deployed the bundled lab need not hear of it from each command that works on its sandbox.
    is_expected = found.is_fallback and not warn and (folders.home() / "sandbox" / "sandbox").exists()
    if found.notice and not is_expected:
        terminal.note(found.notice)
    lab_file = replace(load.load(found.path), is_bundled=found.is_bundled)
    for warning in lab_file.warnings if warn else ():
        terminal.note(str(warning), "warning", "yellow")
    return lab_file


def can_confirm(consequence: str, *, yes: bool) -> None:
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        raise InputError(f"this {consequence}, and there is no terminal to ask on; pass --yes to go ahead")


def confirm(consequence: str, *, yes: bool) -> None:
    can_confirm(consequence, yes=yes)
    if not yes and not typer.confirm(f"This {consequence}. Go ahead?", err=True):
        raise BulkheadError("nothing was changed")


def again(command: str, lab: Path | None) -> str:
    """Another command on the same lab, as the user can type it."""
    program = "bulkhead" if shutil.which("bulkhead") or not sys.argv[0].endswith("bulkhead") else sys.argv[0]
    return shlex.join([program, *command.split(), *(["--lab", str(lab)] if lab else [])])
