"""The arguments that the artifact commands share."""

from pathlib import Path
from typing import Annotated

import typer

from bulkhead import app
from bulkhead.cli import options

Name = Annotated[str, typer.Argument(metavar="NAME", help="One of the lab's platform.repositories.")]
AnyName = Annotated[str | None, typer.Argument(metavar="[NAME]", help="The default is every repository of the lab.")]
Version = Annotated[str, typer.Argument(metavar="VERSION")]


def open_artifacts(lab: Path | None) -> "app.artifacts.ArtifactsApi":
    return app.artifacts.ArtifactsApi(options.open_lab(lab))
