"""Save a sandbox as it is, with the user's own changes and the checkpoint that `reset` returns to, and restore it."""

import json
import shutil
from pathlib import Path

from bulkhead.files import write_atomically
from bulkhead.sandbox.folder import SandboxFolder
from bulkhead.sandbox.sandbox import Sandbox


def save(sandbox: Sandbox, savepoint: Path) -> None:
    """Copy the cloud, Pulumi's state and project, and the checkpoint into the folder `savepoint`."""
    sandbox.save()
    folder = sandbox.folder
    folder.copy(folder.path, savepoint / "now")
    folder.copy(folder.checkpoint, savepoint / "checkpoint")
    shutil.copytree(sandbox.project.work_dir, savepoint / "project", ignore=shutil.ignore_patterns("__pycache__"))
    markers = {path.name: path.read_text() for path in _marker_files(folder) if path.exists()}
    write_atomically(savepoint / "marks.json", json.dumps(markers))


def restore(sandbox: Sandbox, savepoint: Path) -> None:
    """Return the sandbox to a savepoint. If this is interrupted, calling it again finishes the work."""
    folder = sandbox.folder
    # A reset returns to the checkpoint, so the saved cloud stands in for the checkpoint during one reset.
    folder.take_checkpoint(savepoint / "now")
    try:
        sandbox.reset()
    finally:
        folder.take_checkpoint(savepoint / "checkpoint")
    shutil.rmtree(sandbox.project.work_dir, ignore_errors=True)
    shutil.copytree(savepoint / "project", sandbox.project.work_dir)
    markers = json.loads((savepoint / "marks.json").read_bytes())
    for path in _marker_files(folder):
        if path.name in markers:
            write_atomically(path, markers[path.name])
        else:
            path.unlink(missing_ok=True)


def _marker_files(folder: SandboxFolder) -> list[Path]:
    return [folder.unfinished, folder.origin]
