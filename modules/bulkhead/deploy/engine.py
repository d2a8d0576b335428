"""One lab's stacks, through Pulumi's Automation API."""

import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pulumi import automation
from pulumi.automation._stack import StackInitMode

from bulkhead import processes
from bulkhead.deploy.command import Command
from bulkhead.deploy.events import Tally
from bulkhead.deploy.project import Project
from bulkhead.deploy.results import Outcome, StackResult, Watcher
from bulkhead.errors import BulkheadError

_RESOURCES_AT_ONCE = 64  # most of them only wait, and a slow one must not keep the next from starting


@dataclass(frozen=True)
class Deployed:
    resources: int
    updated: str | None


class _Stack(automation.Stack):
    """After each update, the stock class runs the engine three more times for a summary that we do not read."""

    tally: Tally

    def _run_pulumi_cmd_sync(self, *args: Any, **kwargs: Any) -> automation.CommandResult:
        try:
            return super()._run_pulumi_cmd_sync(*args, **kwargs)
        finally:
            self.tally.ended.wait(2)  # the stock class stops reading events as soon as we return

    def outputs(self) -> automation.OutputMap:
        return {}

    def info(self, show_secrets: bool = True) -> Any:
        return ()


class Engine:
    def __init__(self, project: Project, executable: Path, environment: Mapping[str, str]) -> None:
        self._project = project
        self.command = Command(executable, environment)
        self._stacks: dict[str, Future[_Stack]] = {}

    @cached_property
    def _workspace(self) -> automation.LocalWorkspace:
        return automation.LocalWorkspace(work_dir=str(self._project.work_dir), pulumi_command=self.command)

    def deployed(self) -> dict[str, Deployed]:
        """The lab's stacks that hold resources."""
        with _explained():
            found = self._workspace.list_stacks()
        return {
            each.name: Deployed(
                each.resource_count, f"{each.last_update:%Y-%m-%dT%H:%M:%SZ}" if each.last_update else None
            )
            for each in found
            if each.resource_count and each.name.startswith(f"{self._project.home.name}.")
        }

    def outputs(self, name: str) -> dict[str, Any]:
        with _explained():
            found = self._workspace.stack_outputs(name)
        return {key: "[secret]" if output.secret else output.value for key, output in found.items()}

    def protects_data(self, name: str) -> bool:
        """The engine would delete much else before it came to a protected resource and stopped."""
        with _explained():
            state = self._workspace.export_stack(name).deployment or {}
        return any(resource.get("protect") for resource in state.get("resources", ()))

    @contextmanager
    def opening(self, names: Iterable[str]) -> Iterator[None]:
        """Create or select these stacks in the background, so that each is ready when its turn comes."""
        pool = ThreadPoolExecutor(1)
        self._stacks = {
            name: pool.submit(_Stack, name, self._workspace, StackInitMode.CREATE_OR_SELECT) for name in names
        }
        try:
            yield
        finally:
            pool.shutdown(cancel_futures=True)

    def up(self, name: str, watcher: Watcher, *, refresh: bool) -> StackResult:
        return self._run(name, watcher, lambda stack, **options: stack.up(refresh=refresh or None, **options))

    def destroy(self, name: str, watcher: Watcher, *, refresh: bool) -> StackResult:
        return self._run(name, watcher, lambda stack, **options: stack.destroy(refresh=refresh or None, **options))

    def _run(self, name: str, watcher: Watcher, operation: Callable[..., object]) -> StackResult:
        started, tally, outcome = time.monotonic(), Tally(name, watcher), Outcome.DONE
        watcher.working(name, 0, "starting")
        path = self._project.log(name)
        path.parent.mkdir(exist_ok=True)
        with path.open("w", buffering=1) as log:
            options = {
                "on_event": tally,
                "on_output": lambda line: print(line, file=log),
                "parallel": _RESOURCES_AT_ONCE,
                "color": "never",
                "show_secrets": False,
            }
            try:
                stack = self._stacks[name].result()
                stack.tally = tally
                try:
                    operation(stack, **options)
                except automation.CommandError as error:
                    if not _holders_are_dead(str(error)):
                        raise
                    watcher.notice(
                        f"{name} was locked by a command that has since died, and is now unlocked. "
                        "Pulumi may not know of what that command was in the middle of creating."
                    )
                    stack.cancel()
                    operation(stack, **options)
            except automation.CommandError as error:
                outcome = Outcome.INTERRUPTED if self.command.interrupted else Outcome.FAILED
                print(_cause(error), file=log)
                if outcome is Outcome.FAILED and not tally.errors:
                    tally.errors.append(_cause(error))
        seconds = round(time.monotonic() - started, 1)
        return StackResult(name, outcome, tally.changes, seconds, tuple(tally.errors), tuple(tally.steps))


def _holders_are_dead(message: str) -> bool:
    holders = re.findall(r"created by \S*@(\S+) \(pid (\d+)\)", message)
    return bool(holders) and all(
        host == socket.gethostname() and not processes.is_named(int(pid), "pulumi") for host, pid in holders
    )


def _cause(error: automation.CommandError) -> str:
    return str(error).rpartition("stderr:")[2].strip().removeprefix("error: ")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except automation.CommandError as error:
        raise BulkheadError(f"Pulumi failed: {_cause(error)}") from None
