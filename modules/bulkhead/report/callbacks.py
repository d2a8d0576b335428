"""The callbacks of the command line: progress on stderr, and questions on the terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

import typer

from bulkhead import report
from bulkhead.app.callbacks import Callbacks
from bulkhead.deploy.results import StackWatcher
from bulkhead.errors import InputError
from bulkhead.report import terminal

if TYPE_CHECKING:
    from bulkhead.preview.review import Review


class TerminalCallbacks(Callbacks):
    """Shows progress on stderr. With no terminal it refuses what needs confirmation, so that a script never hangs."""

    def note(self, message: str) -> None:
        terminal.note(message)

    def warn(self, message: str) -> None:
        terminal.note(message, "warning", "yellow")

    def transfer(self, label: str, size: int) -> AbstractContextManager[Callable[[int], None]]:
        return report.progress.transfer(label, size)

    @contextmanager
    def running_stacks(self) -> Iterator[StackWatcher]:
        watcher = report.progress.StackProgress()
        with watcher.display:
            yield watcher

    def require_confirmable(self, consequence: str) -> None:
        if not (sys.stdin and sys.stdin.isatty()):
            raise InputError(f"this {consequence}, and there is no terminal to ask on; pass --yes to go ahead")

    def confirm(self, consequence: str) -> bool:
        self.require_confirmable(consequence)
        return typer.confirm(terminal.printable(f"This {consequence}. Go ahead?"), err=True)

    def previewed(self, review: "Review") -> None:
        with terminal.aside():
            report.review.show(review, report.review.headline(review))
            report.review.show_bill(review)
