"""A lab's own folder, with the copy of the Pulumi project that the engine runs."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from bulkhead import folders, processes
from bulkhead.errors import BulkheadError
from bulkhead.files import write_atomically
from bulkhead.programs import manifest
from bulkhead.spec.model import Lab

ENGINE_MARK = "BULKHEAD_ENGINE_OF"  # in the environment of an engine that changes a project, and of its plugins


def engine_executable() -> Path:
    """The pinned engine. It finds its language host beside itself, and conda-forge packs the two apart."""
    engine, host = (manifest.programs()[name].path() for name in (manifest.PULUMI, manifest.LANGUAGE_HOST))
    if not (link := engine.with_name(host.name)).is_symlink():
        with suppress(FileExistsError):
            link.symlink_to(os.path.relpath(host, engine.parent))
    return engine


@dataclass(frozen=True)
class Project:
    """Pulumi writes beside its project file, so it never runs in the repository or in site-packages."""

    home: Path

    @classmethod
    def of(cls, lab: Lab) -> Self:
        return cls(folders.home() / lab.target / lab.name)

    @property
    def work_dir(self) -> Path:
        return self.home / "project"

    @property
    def lab_file(self) -> Path:
        """The lab as it was when `up` began: an edit made meanwhile reaches no stack."""
        return self.work_dir / "lab.yaml"

    def log(self, stack: str) -> Path:
        return self.home / "logs" / f"{stack}.log"

    def stage(self, lab_text: str) -> bool:
        """Copy the program and the lab into place, and say whether the lab differs from the last one."""
        edited = not self.lab_file.exists() or self.lab_file.read_bytes() != lab_text.encode()
        source = folders.bundled()
        write_atomically(self.work_dir / "Pulumi.yaml", (source / "Pulumi.yaml").read_bytes())
        write_atomically(self.lab_file, lab_text)
        shutil.rmtree(self.work_dir / "stacks", ignore_errors=True)
        for program in (source / "stacks").glob("*.py"):
            write_atomically(self.work_dir / "stacks" / program.name, program.read_bytes())
        return edited

    def engine_variables(self) -> dict[str, str]:
        return {
            "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",  # a plugin that happens to be on PATH is never the one we mean
            "PULUMI_PYTHON_CMD": sys.executable,
            "PULUMI_SKIP_UPDATE_CHECK": "true",
        }

    @contextmanager
    def exclusively(self, command: str) -> Iterator[None]:
        """One command changes a lab at a time. The kernel frees the lock if that command is killed."""
        self.home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock, holder = FileLock(f"{self.home}.lock"), Path(f"{self.home}.holder")
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            who = holder.read_text() if holder.exists() else "another command"
            raise BulkheadError(
                f"{who} is already running on the lab {self.home.name!r}. Nothing was changed; "
                "wait for it to finish, and run this again"
            ) from None
        try:
            write_atomically(holder, f"`bulkhead {command}` (process {os.getpid()})")
            # An engine dies with a command that is killed, but its language host can stay behind.
            for orphan in processes.marked(ENGINE_MARK, str(self.work_dir)):
                processes.end(orphan, patience=5)
            yield
        finally:
            holder.unlink(missing_ok=True)
            lock.release()
