"""The latest writes, for whoever follows the cloud."""

import secrets
import threading
from collections import deque

from bulkhead.sandbox.control import CloudChange

_KEPT = 4096


class ChangeFeed:
    """A feed of the latest writes. A cursor is the name of a run of the server and a count of its writes."""

    def __init__(self) -> None:
        self._moved = threading.Condition()
        self._latest: deque[CloudChange] = deque(maxlen=_KEPT)
        self._run, self._count = secrets.token_hex(8), 0

    def add(self, change: CloudChange) -> None:
        with self._moved:
            self._latest.append(change)
            self._count += 1
            self._moved.notify_all()

    def start_over(self) -> None:
        """Forget every write, so that each follower reads the whole cloud again."""
        with self._moved:
            self._latest.clear()
            self._run, self._count = secrets.token_hex(8), 0
            self._moved.notify_all()

    def since(self, cursor: str, wait: float) -> tuple[str, list[CloudChange] | None]:
        """Wait for a write after a cursor, and return the new cursor with the writes, or None if they are not known."""
        with self._moved:
            self._moved.wait_for(lambda: cursor != self._cursor(), wait)
            run, _, count = cursor.partition(":")
            behind = self._count - int(count) if run == self._run and count.isdecimal() else -1
            known = 0 <= behind <= len(self._latest)
            return self._cursor(), list(self._latest)[len(self._latest) - behind :] if known else None

    def _cursor(self) -> str:
        return f"{self._run}:{self._count}"
