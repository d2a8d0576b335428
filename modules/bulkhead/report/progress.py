"""Live progress: a display that redraws on a terminal, and plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.table import Column

from bulkhead.deploy.results import StackResult
from bulkhead.report import terminal

_LOG_EVERY_SECONDS = 15


def _display(*columns: progress.ProgressColumn) -> progress.Progress:
    console = terminal.err
    return progress.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal
    )


def _text(template: str) -> progress.TextColumn:
    return progress.TextColumn(template, markup=False, table_column=Column(no_wrap=True, overflow="ellipsis"))


@contextmanager
def transfer(label: str, size: int) -> Iterator[Callable[[int], None]]:
    columns = (_text("{task.description}"), progress.BarColumn(), progress.DownloadColumn())
    with _display(*columns, progress.TransferSpeedColumn(), progress.TimeRemainingColumn()) as display:
        task = display.add_task(label, total=size)
        yield lambda done: display.update(task, completed=min(done, size))


class StackProgress:
    """One line for each stack that is running."""

    def __init__(self) -> None:
        self.display = _display(
            progress.SpinnerColumn(),
            _text("{task.description}"),
            progress.TimeElapsedColumn(),
            _text("{task.completed:>4} done"),
            _text("{task.fields[activity]}"),
        )
        self._tasks: dict[str, progress.TaskID] = {}
        self._logged: dict[str, float] = {}

    def working(self, stack: str, done: int, activity: str) -> None:
        if stack not in self._tasks:
            self._tasks[stack] = self.display.add_task(stack, total=None, activity="")
        self.display.update(self._tasks[stack], completed=done, activity=activity)
        due = stack not in self._logged or time.monotonic() - self._logged[stack] > _LOG_EVERY_SECONDS
        if self.display.disable and due and activity:
            self._logged[stack] = time.monotonic()
            terminal.note(f"{stack}: {done} done, {activity}" if done else f"{stack}: {activity}")

    def finished(self, result: StackResult) -> None:
        if result.name in self._tasks:
            self.display.remove_task(self._tasks[result.name])
            terminal.note(f"{result.name}: {result.outcome} after {terminal.duration(result.seconds)}")

    def notice(self, message: str) -> None:
        terminal.note(message)
