"""Handle signals for the length of a block, and leave the calling program's handlers as they were."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType


@contextmanager
def handled_by(handler: Callable[[int, FrameType | None], object], *signals: signal.Signals) -> Iterator[None]:
    """Give these signals to `handler` within the block.

    Python delivers signals only to the main thread, so in any other thread this does nothing.
    """
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in signals if is_main}
    try:
        yield
    finally:
        for number, earlier_handler in previous.items():
            signal.signal(number, earlier_handler)


def interrupted_by(*signals: signal.Signals) -> AbstractContextManager[None]:
    """Make these signals raise `KeyboardInterrupt` within the block, so that it cleans up as it does after Ctrl-C."""
    return handled_by(signal.default_int_handler, *signals)
