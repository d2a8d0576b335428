# SPDX-License-Identifier: GPL-3.0-or-later
"""The lock that lets one thread at a time run Ansible's code, which is not written for threads.

Each host has a thread, which gives up its turn only while it waits. The hosts therefore work side by side, and
Ansible's own state is never changed by two threads at once.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_thread = threading.local()


@contextmanager
def taken() -> Iterator[None]:
    with _lock:
        _thread.has_turn = True
        try:
            yield
        finally:
            _thread.has_turn = False


@contextmanager
def given_up() -> Iterator[None]:
    """Let other threads run during a wait. This does nothing in a worker process, or where the turn is given up."""
    if not getattr(_thread, "has_turn", False):
        yield
        return
    _thread.has_turn = False
    _lock.release()
    try:
        yield
    finally:
        _lock.acquire()
        _thread.has_turn = True
