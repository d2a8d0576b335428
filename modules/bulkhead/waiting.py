"""The one way to poll for a condition."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(check: Callable[[], T], *, timeout: float, interval: float = 0.05) -> T:
    """Call `check` until it returns a true value or `timeout` seconds have passed, and return its last value."""
    deadline = time.monotonic() + timeout
    while not (value := check()) and (remaining := deadline - time.monotonic()) > 0:
        time.sleep(min(interval, remaining))
    return value
