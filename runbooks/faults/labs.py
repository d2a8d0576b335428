"""Edit the drill's copy of the lab file, and work on that lab through the Python API."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ruamel.yaml import YAML

import bulkhead
from bulkhead.runbook import Stage


@contextmanager
def edited(stage: Stage) -> Iterator[Any]:
    """Yield the lab file as a mapping, and save the block's changes to it."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 200
    document = yaml.load(stage.lab_path)
    yield document
    yaml.dump(document, stage.lab_path)


@contextmanager
def opened(stage: Stage) -> Iterator["bulkhead.OpenLab"]:
    """Yield the lab as `bulkhead.load` opens it, with permission to change the sandbox during the drill."""
    with stage.in_process() as lab_path:
        yield bulkhead.load(lab_path)
