"""The command `bulkhead lease move`."""

from enum import StrEnum
from typing import Annotated

import typer

from bulkhead import report
from bulkhead.cli import options
from bulkhead.cli.lease import flags


class NewOwner(StrEnum):
    """The choices of `--to`."""

    KUBERNETES = "kubernetes"
    SLURM = "slurm"
    MAINTENANCE = "maintenance"
    FREE = "free"


def move(
    host: Annotated[str, typer.Argument(metavar="HOST")],
    to: Annotated[NewOwner, typer.Option(help="The new owner. `free` leaves the GPUs for `run` and `acquire`.")],
    timeout_seconds: Annotated[
        int | None,
        typer.Option(
            min=1, max=604800, metavar="SECONDS", help="How long the drain may take. The default is the lab's."
        ),
    ] = None,
    holder: flags.Holder = None,
    lab: options.Lab = None,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Hand a host to another owner: drain, fence, check, assign. It kills no job."""
    moved = flags.open_leases(lab).move(host, to=to, timeout_seconds=timeout_seconds, holder=holder, yes=yes)
    report.results.show(moved, report.leases.show_moved, as_json=as_json)
