"""Read anyone's Terraform or OpenTofu: the JSON of plans and states, and projects' folders."""

from collections.abc import Sequence
from pathlib import Path

from bulkhead.app.callbacks import Callbacks
from bulkhead.foreign import terraform_files
from bulkhead.foreign.plan import ForeignPlan
from bulkhead.foreign.terraform import TerraformReader, TerraformStack
from bulkhead.targets.sandbox import terraform as sandbox


def read(paths: Sequence[Path], *, default_account: str, callbacks: Callbacks) -> ForeignPlan:
    """Return the one estate that all the paths make. A provider that names no account is in `default_account`."""
    reader = TerraformReader(default_account)
    for position, path in enumerate(paths):
        if path.is_dir():
            reader.add(sandbox.apply(path, default_account, callbacks, position=position))
        else:
            reader.add(TerraformStack(path, terraform_files.load(path)))
    return reader.plan()
