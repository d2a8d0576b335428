"""Which lab file a sandbox belongs to. Two files can have one `name`, and must not deploy over each other."""

import shlex
from pathlib import Path

from bulkhead.errors import InputError
from bulkhead.files import write_atomically
from bulkhead.sandbox.folder import SandboxFolder
from bulkhead.spec import load
from bulkhead.spec.load import LabFile


def record(folder: SandboxFolder, lab_file: LabFile) -> None:
    """Record the lab file as the sandbox's owner. The second line lets a copy of the sandbox tell that it has none."""
    if not _is_inside(folder, lab_file):
        write_atomically(folder.origin, f"{lab_file.path.resolve()}\n{folder.path}")


def require_own(folder: SandboxFolder, lab_file: LabFile) -> None:
    """Refuse a lab file if the sandbox was deployed from another that still names it."""
    if not folder.origin.exists() or _is_inside(folder, lab_file):
        return
    text, _, place = folder.origin.read_text().partition("\n")
    owner = Path(text)
    # A user's first lab file is a copy of the bundled one, and takes its sandbox over.
    root = owner.parent.parent
    is_bulkheads = root.match("bulkhead/data") or (root / "modules" / "bulkhead").is_dir()
    is_bundled = owner.match("stacks/sandbox.yaml") and is_bulkheads
    if place not in ("", str(folder.path)) or is_bundled or lab_file.path.resolve() == owner:
        return
    if owner.exists() and _still_names(owner, name := lab_file.lab.name):
        raise InputError(
            f"the sandbox {name!r} belongs to {owner}, so nothing was changed. Give {lab_file.path} another `name`, "
            f"or delete that sandbox with `bulkhead down --lab {shlex.quote(str(owner))}`"
        )


def _is_inside(folder: SandboxFolder, lab_file: LabFile) -> bool:
    """Return whether the lab file is one of the sandbox's own copies: the deployed one, or a drill's."""
    return lab_file.path.resolve().is_relative_to(folder.path.resolve())


def _still_names(path: Path, name: str) -> bool:
    try:
        return load.load(path).lab.name == name
    except InputError:  # The file is in the middle of an edit.
        return True
