"""Keep a prune from deleting what a publish or a promotion is using, whichever machines they run on.

The lock is a tag in staging. Tags there are immutable, so only one prune can write it, and every role can read it.
A prune takes the lock, and only then reads what is in use. A writer tags its version, and only then waits for the lock
to go, and checks its work. So either the prune sees the version and spares it, or the writer sees what the prune
deleted and writes it again. A writer takes no lock, as the builder could not delete one.
"""

import math
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from bulkhead.artifacts.registry import LabRegistry
from bulkhead.artifacts.repository import Marker
from bulkhead.errors import BulkheadError
from bulkhead.spec.names import Stage
from bulkhead.waiting import wait_until

TAG = "_prune-lock"  # No version's tag starts with an underscore.
LIFETIME = timedelta(minutes=5)  # After this, the lock is taken to be that of a prune that was killed.

_ARTIFACT_TYPE = "application/vnd.bulkhead.prune-lock.v1"
_SECONDS_TO_DELETE = 180  # The rest of the lifetime allows for a slow call, and for clocks that differ.

T = TypeVar("T")


class PruneLock:
    """The lock on snapshot and staging of one of the lab's repositories."""

    def __init__(self, registry: LabRegistry, name: str) -> None:
        self._name, self._progress = name, registry.tools.progress
        self._staging = registry.repository(name, Stage.STAGING)

    @contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        """Yield a function to call before each deletion. It raises an error once the lock may have lapsed."""
        self._wait()
        if (marker := self._staging.marker(TAG)) and _has_lapsed(marker):
            self._staging.delete([marker.digest])
        deadline = time.monotonic() + _SECONDS_TO_DELETE

        def require_lock() -> None:
            if time.monotonic() > deadline:
                raise BulkheadError(f"the time for pruning {self._name} ran out; prune again to delete the rest")

        try:
            digest = self._staging.put_marker(TAG, _ARTIFACT_TYPE, secrets.token_hex(16))
        except BulkheadError:
            if self._is_held():
                raise BulkheadError(f"another prune of {self._name} is running; prune again after it") from None
            raise
        try:
            yield require_lock
        finally:
            self._staging.delete([digest])

    def write_safely(self, write: Callable[[], T], check: Callable[[T], object]) -> T:
        """Run `write`, and run it again if a prune got in its way. `check` raises an error if a part is missing."""
        self._wait()
        try:
            result = write()
        except BulkheadError:
            if not self._is_held():
                raise
            self._wait()
            return write()
        self._wait()
        try:
            check(result)
        except BulkheadError:
            return write()
        return result

    def _is_held(self) -> bool:
        marker = self._staging.marker(TAG)
        return marker is not None and not _has_lapsed(marker)

    def _wait(self) -> None:
        """Wait until no prune is running."""
        if self._is_held():
            minutes = LIFETIME.seconds // 60
            self._progress.note(f"Waiting for a prune of {self._name} to end, for at most {minutes} minutes.")
            wait_until(lambda: not self._is_held(), timeout=math.inf, interval=1)  # Every lock lapses by itself.


def _has_lapsed(marker: Marker) -> bool:
    return datetime.now(UTC) >= marker.pushed + LIFETIME
