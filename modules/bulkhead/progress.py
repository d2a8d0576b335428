"""The callbacks through which long work tells its caller what is happening."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

_log = logging.getLogger("bulkhead")


class Progress:
    """Receives progress, possibly from several threads. This base class logs it; subclass it to show it."""

    def note(self, message: str) -> None:
        """Report a step that is starting, or a fact that the user may want to know."""
        _log.info(message)

    def warn(self, message: str) -> None:
        """Report something that the user should look at, though the work goes on."""
        _log.warning(message)

    def transfer(self, label: str, size: int) -> AbstractContextManager[Callable[[int], None]]:
        """Surround a download or an upload. The block gets a function to call with the bytes done so far."""
        return nullcontext(lambda done: None)
