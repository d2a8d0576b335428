"""The command `bulkhead artifact verify`."""

from typing import Annotated

import typer

from bulkhead import report
from bulkhead.cli import options
from bulkhead.cli.artifact import flags
from bulkhead.spec.names import Stage


def verify(
    name: flags.Name,
    version: flags.Version,
    stage: Annotated[Stage, typer.Option(help="The stage to look in.")] = Stage.RELEASE,
    tenant: Annotated[
        str | None, typer.Option(metavar="NAME", help="Look in this tenant's part of release, not the shared part.")
    ] = None,
    lab: options.Lab = None,
    as_json: options.Json = False,
) -> None:
    """Check a version's signatures and attestations, and read every byte of it against its digest."""
    verified = flags.open_artifacts(lab).verify(name, version, stage=stage, tenant=tenant)
    report.results.show(verified, report.artifacts.show_verified, as_json=as_json)
