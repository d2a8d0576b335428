"""The callbacks through which long work tells its caller what is happening."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_log = logging.getLogger("bulkhead")


class Progress:
    """Receives progress, possibly from several threads. This base class logs it; subclass it to show it."""

    def note(self, message: str) -> None:
        """Report a step that is starting, or a fact that the user may want to know."""
        _log.info(message)

    def warn(self, message: str) -> None:
        """Report something that the user should look at, though the work goes on."""
        _log.warning(message)

    @contextmanager
    def transfer(self, label: str, size: int) -> Iterator[Callable[[int], None]]:
        """Report a download or an upload of `size` bytes. The yielded function takes the bytes done so far."""
        yield lambda done: None
