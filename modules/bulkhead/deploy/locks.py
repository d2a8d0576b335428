"""The engine's locks on stacks. Each is a small file in the backend."""

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from bulkhead import processes

if TYPE_CHECKING:
    from bulkhead.aws_client import Caller

_FOLDER = ".pulumi/locks/organization/bulkhead"


@dataclass(frozen=True)
class StackLock:
    """An engine's lock on one stack."""

    stack: str
    key: str
    user: str
    host: str
    pid: int
    since: str
    started_here: bool

    @property
    def alive(self) -> bool | None:
        """Whether its holder is running. It is None if that may be on another machine: containers can share a name."""
        if self.host != socket.gethostname():
            return None
        return processes.is_named(self.pid, "pulumi") or (False if self.started_here else None)

    def __str__(self) -> str:
        return f"{self.user}@{self.host} (process {self.pid}, since {self.since[:19]})"


class Locks(Protocol):
    """The locks in one backend."""

    def held(self, stack: str = "") -> list[StackLock]:
        """Return the locks on one stack, or on all."""

    def release(self, lock: StackLock) -> None:
        """Delete a lock, whether or not its holder is running."""


@dataclass(frozen=True)
class FolderLocks:
    """The locks in a backend that is a local folder."""

    backend: Path

    def held(self, stack: str = "") -> list[StackLock]:
        return list(self._read(stack))

    def _read(self, stack: str) -> Iterator[StackLock]:
        for path in sorted((self.backend / _FOLDER / stack).rglob("*.json")):
            with suppress(FileNotFoundError):  # Its holder has just released it.
                yield _lock(path.relative_to(self.backend).as_posix(), path.read_bytes(), lambda _: True)

    def release(self, lock: StackLock) -> None:
        for name in (lock.key, f"{lock.key}.attrs"):
            (self.backend / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class BucketLocks:
    """The locks in a backend that is an S3 bucket."""

    caller: "Caller"
    bucket: str
    work_dir: Path

    def held(self, stack: str = "") -> list[StackLock]:
        prefix = f"{_FOLDER}/{stack}/" if stack else _FOLDER
        keys = (
            entry["Key"]
            for entry in self.caller.listed("s3 list_objects_v2", "Contents", Bucket=self.bucket, Prefix=prefix)
        )
        found = (
            (key, self.caller.one("s3 get_object", absent="NoSuchKey", Bucket=self.bucket, Key=key)) for key in keys
        )
        return [_lock(key, answer["Body"].read(), self._started_here) for key, answer in found if answer]

    def _started_here(self, pid: int) -> bool:
        return running_mark(self.work_dir, pid).exists()

    def release(self, lock: StackLock) -> None:
        self.caller.one("s3 delete_object", Bucket=self.bucket, Key=lock.key)


def running_mark(work_dir: Path, pid: int) -> Path:
    """Return the path of the file that shows that an engine was started here. It outlasts one that is killed."""
    return work_dir / f".engine-{pid}"


def _lock(key: str, content: bytes, started_here: Callable[[int], bool]) -> StackLock:
    stack = key.split("/")[-2]
    try:
        given = json.loads(content)
        user, host, pid = str(given["username"]), str(given["hostname"]), int(given["pid"])
        return StackLock(stack, key, user, host, pid, str(given["timestamp"]), started_here(pid))
    except (ValueError, KeyError, TypeError):
        return StackLock(stack, key, "someone", "an unknown machine", 0, "an unknown time", False)
