"""How a use case reports its progress and asks for confirmation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bulkhead.app.arguments import flag
from bulkhead.deploy.results import StackResult, StackWatcher
from bulkhead.errors import BulkheadError, InputError
from bulkhead.progress import Progress

if TYPE_CHECKING:
    from bulkhead.preview.review import Review


class Callbacks(Progress):
    """Logs progress to the logger `bulkhead`, and confirms nothing. Override the methods that you need."""

    def confirm(self, consequence: str) -> bool:
        """Return whether to go ahead with something that, for example, "deletes the sandbox of demo".

        It is not called when the use case was given `yes=True`.
        """
        raise InputError(f"this {consequence}; pass yes=True to go ahead")

    def require_confirmable(self, consequence: str) -> None:
        """Refuse before long work if `confirm` is sure to refuse after it."""
        if type(self).confirm is Callbacks.confirm:
            self.confirm(consequence)

    def previewed(self, review: "Review") -> None:
        """Receive what `up` is about to do on AWS, before it asks for confirmation."""

    @contextmanager
    def running_stacks(self) -> Iterator[StackWatcher]:
        """Surround one run of the engine over some stacks, and yield what receives each stack's progress."""
        yield _NotingWatcher(self)


def confirm(callbacks: Callbacks, consequence: str, *, yes: bool) -> None:
    """Return if the user agrees to `consequence`, or has done so already with `yes`. Otherwise raise."""
    if not flag(yes, "yes") and not callbacks.confirm(consequence):
        raise BulkheadError("nothing was changed")


class _NotingWatcher:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def working(self, stack: str, done: int, activity: str) -> None:
        """Ignore single steps, which are too many for a log."""

    def finished(self, result: StackResult) -> None:
        self._progress.note(f"{result.name}: {result.outcome}")

    def notice(self, message: str) -> None:
        self._progress.note(message)
