"""The command `bulkhead gpu-health`."""

from pathlib import Path
from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options


def gpu_health(
    smi: Annotated[
        Path, typer.Option(metavar="FILE", help="The output of `nvidia-smi -q -x` or `-q`. Give - for standard input.")
    ],
    dmesg: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The kernel log. Without it, the best verdict is unknown.")
    ] = None,
    gpus: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many GPUs there should be.")] = None,
    driver: Annotated[str | None, typer.Option(metavar="VERSION", help="The driver that should be loaded.")] = None,
    mig: Annotated[
        str | None,
        typer.Option(metavar="PROFILES|off", help="The MIG slices that each GPU should have, such as 3g.40gb,3g.40gb."),
    ] = None,
    listing: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The output of `nvidia-smi -L`, which names the MIG profiles.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run the rollout's health checks on saved output of nvidia-smi and dmesg."""
    health = app.gpu_health.check_gpu_health(smi, dmesg=dmesg, listing=listing, gpus=gpus, driver=driver, mig=mig)
    if as_json:
        report.terminal.print_json(report.gpu_health.fields(health))
    else:
        report.gpu_health.show(health)
    raise typer.Exit(0 if health.verdict == "healthy" else 1)
