"""An opened lab, which every use case starts from."""

import shlex
import shutil
import sys
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from bulkhead import folders
from bulkhead.app.arguments import flag
from bulkhead.app.callbacks import Callbacks, confirm
from bulkhead.spec import discovery, load
from bulkhead.spec.load import LabFile
from bulkhead.spec.model import Lab
from bulkhead.targets import choice
from bulkhead.targets.protocol import Target
from bulkhead.targets.sandbox.target import SandboxTarget


class LabContext:
    """A lab file, the target that it deploys to, and the callbacks of whoever opened it."""

    def __init__(self, lab_file: LabFile, callbacks: Callbacks | None = None, named_path: Path | None = None) -> None:
        """`named_path` is the path as the user gave it, if they gave one. Suggested commands repeat it."""
        self.file, self.callbacks, self._named_path = lab_file, callbacks or Callbacks(), named_path

    @classmethod
    def open(cls, path: Path | None, callbacks: Callbacks | None = None, *, warn: bool = False) -> Self:
        """Read the lab file at `path`, or else the nearest one. With `warn`, report the warnings about it."""
        callbacks, found = callbacks or Callbacks(), discovery.find(path)
        # Whoever has deployed the bundled lab need not hear of it from each command that works on its sandbox.
        is_expected = found.is_fallback and not warn and (folders.home() / "sandbox" / "sandbox").exists()
        if found.notice and not is_expected:
            callbacks.note(found.notice)
        lab_file = replace(load.load(found.path), is_bundled=found.is_bundled)
        for warning in lab_file.warnings if warn else ():
            callbacks.warn(str(warning))
        return cls(lab_file, callbacks, path)

    @property
    def spec(self) -> Lab:
        """The content of the lab file, with its defaults filled in."""
        return self.file.lab

    @cached_property
    def target(self) -> Target:
        return choice.choose(self.file, self.callbacks)

    def reopen(self, path: Path) -> None:
        """Take up the lab file at `path`, which a use case has just edited, so that the next one sees the edit."""
        self._named_path = None if self.file.is_bundled else self._named_path
        self.file = load.load(path)
        vars(self).pop("target", None)

    def with_file(self, lab_file: LabFile) -> "LabContext":
        """Return a context for another version of the same lab, such as the one that was last deployed."""
        return LabContext(lab_file, self.callbacks, self._named_path)

    def require_sandbox(self, command: str, *, refusal: str | None = None) -> SandboxTarget:
        """Return the target for a command that works only on a sandbox, and refuse a lab that is for AWS."""
        usual = f"`bulkhead {command}` works on a sandbox, and {self.file.path} has `target: aws`"
        return choice.require_sandbox(self.target, refusal or usual)

    def confirm(self, consequence: str, *, yes: bool) -> None:
        """Return if the user agrees to `consequence`, or has done so already with `yes`. Otherwise raise."""
        confirm(self.callbacks, consequence, yes=yes)

    def require_confirmable(self, consequence: str, *, yes: bool) -> None:
        """Refuse before long work if nobody could be asked for confirmation after it."""
        if not flag(yes, "yes"):
            self.callbacks.require_confirmable(consequence)

    def suggested_command(self, command: str) -> str:
        """Return another command on this lab, as the user can type it."""
        return suggested_command(command, self._named_path)


def suggested_command(command: str, lab_path: Path | None) -> str:
    """Return a command line that works even if `bulkhead` was started by its path and is not on the PATH."""
    program = "bulkhead" if shutil.which("bulkhead") or not sys.argv[0].endswith("bulkhead") else sys.argv[0]
    return shlex.join([program, *command.split(), *(["--lab", str(lab_path)] if lab_path else [])])
