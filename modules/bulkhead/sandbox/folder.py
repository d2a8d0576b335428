"""What a sandbox keeps on disk."""

import json
import os
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bulkhead.errors import BulkheadError
from bulkhead.files import write_atomically
from bulkhead.sandbox import credentials

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SandboxRecord:
    """The content of `sandbox.json`, which says how to reach a sandbox's server."""

    token: str = field(repr=False)
    """The secret that guards the server's control calls. Every other secret of the cloud is derived from it."""
    port: int = 0
    pid: int | None = None
    listening: bool = False
    official_plugin: bool = False
    format: int = FORMAT_VERSION

    @property
    def secret_key(self) -> str:
        return credentials.secret_key(self.token)


@dataclass(frozen=True)
class SandboxFolder:
    """The files of one sandbox, and its checkpoint."""

    path: Path

    @property
    def cloud(self) -> Path:
        """The saved cloud."""
        return self.path / "cloud.state"

    @property
    def journal(self) -> Path:
        """The calls since `cloud` was saved."""
        return self.path / "cloud.journal"

    @property
    def state(self) -> Path:
        """The folder that is Pulumi's backend."""
        return self.path / "state"

    @property
    def log(self) -> Path:
        return self.path / "logs" / "cloud.log"

    @property
    def kubeconfig(self) -> Path:
        """The kubeconfig, with the contexts TENANT and TENANT/deploy for each cluster that runs."""
        return self.path / "clusters" / "kubeconfig.json"

    @property
    def unfinished(self) -> Path:
        """A marker that the stacks may differ from the checkpoint's: a run is under way, or did not finish."""
        return self.path / "unfinished"

    @property
    def origin(self) -> Path:
        """The file with the path of the lab file that was last deployed."""
        return self.path / "origin"

    @property
    def last_reset(self) -> Path:
        """The file that gets a new token at each `reset`."""
        return self.path / "last-reset"

    @property
    def _record(self) -> Path:
        return self.path / "sandbox.json"

    @property
    def checkpoint(self) -> Path:
        """A link to the copy of the cloud and of Pulumi's state that `reset` returns to."""
        return self.path / "checkpoint"

    @property
    def _restoring(self) -> Path:
        return self.path / "restoring"

    def exists(self) -> bool:
        return self._record.exists()

    def record(self) -> SandboxRecord:
        try:
            fields = json.loads(self._record.read_bytes())
            if fields["format"] > FORMAT_VERSION:
                raise BulkheadError(f"{self.path} was made by a newer Bulkhead; upgrade bulkhead-lab")
            return SandboxRecord(**fields)
        except (ValueError, KeyError, TypeError) as error:
            raise BulkheadError(f"{self._record} is damaged ({error}); start again with `bulkhead down`") from None

    def write_record(self, record: SandboxRecord) -> None:
        write_atomically(self._record, json.dumps(asdict(record), indent=2))

    def checkpoint_writes(self) -> int | None:
        """Return how many calls had changed the cloud at the checkpoint, or None if there is no checkpoint."""
        if not self.checkpoint.exists():
            return None
        with (self.checkpoint / self.cloud.name).open("rb") as stream:
            return int(json.loads(stream.readline())["writes"])

    def take_checkpoint(self, source: Path | None = None) -> None:
        """Fill the spare of two folders and then switch the link, so that a crash leaves a whole checkpoint."""
        current = self.checkpoint.resolve()
        spare = self.path / ("checkpoint.b" if current.name == "checkpoint.a" else "checkpoint.a")
        self.copy(source or self.path, spare)
        link = self.path / "checkpoint.next"
        link.unlink(missing_ok=True)
        link.symlink_to(spare.name)
        link.replace(self.checkpoint)
        shutil.rmtree(current, ignore_errors=True)

    def restore_checkpoint(self) -> None:
        """Replace the saved cloud and Pulumi's state with the checkpoint's."""
        self._restoring.touch()
        self.finish_restoring()

    def finish_restoring(self) -> None:
        """Complete a restore, which may have been interrupted. No server may be saving meanwhile."""
        if self._restoring.exists():
            if self.journal.exists():
                os.truncate(self.journal, 0)  # A server that is restoring has it open.
            self.copy(self.checkpoint, self.path)
            self.unfinished.unlink(missing_ok=True)
            self._restoring.unlink()

    def copy(self, source: Path, target: Path) -> None:
        """Copy the saved cloud and Pulumi's state, without its locks, from one folder to another."""
        shutil.rmtree(target / self.state.name, ignore_errors=True)
        shutil.copytree(source / self.state.name, target / self.state.name, ignore=shutil.ignore_patterns("locks"))
        write_atomically(target / self.cloud.name, (source / self.cloud.name).read_bytes())
