from pathlib import Path
from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options


def up(
    lab: options.Lab = None,
    only: options.Only = None,
    memory: options.Memory = None,
    refresh: Annotated[
        bool | None,
        typer.Option(
            "--refresh/--no-refresh",
            help="Read the cloud first, and fix what differs. Default: if the sandbox has been changed by hand.",
        ),
    ] = None,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Do only what `preview --engine --save-plan` has saved.")
    ] = None,
    allow_data_loss: options.AllowDataLoss = None,
    lift_denial: options.LiftDenial = None,
    verify: Annotated[
        bool, typer.Option(help="End by checking isolation. In the sandbox, --no-verify also deploys a lab that fails.")
    ] = True,
    official_plugin: Annotated[
        bool, typer.Option("--official-plugin", help="Make the sandbox with Pulumi's own AWS plugin, a download.")
    ] = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Deploy the lab: the organisation, then the platform, then the tenants side by side. Then verify it."""
    opened = options.open_lab(lab, warn=True)
    result = app.up.up(
        opened,
        only=only,
        refresh=refresh,
        plan=plan,
        allow_data_loss=allow_data_loss or (),
        lift_denial=lift_denial or (),
        verify=verify,
        official_plugin=official_plugin,
        memory=memory,
        yes=yes,
    )
    report.runs.show(result, as_json=as_json, endpoint=result.endpoint)
    if result.isolation and not as_json:
        report.terminal.say("")
        report.verdict.show(result.isolation, opened.target.description)
    if result.ok and result.endpoint and not as_json:
        env = opened.suggested_command("env")
        report.terminal.say(f'\nThe sandbox is at {result.endpoint}. To explore it: eval "$({env})"')
    raise typer.Exit(0 if result.ok and result.verdict in (None, "holds") else 1)
