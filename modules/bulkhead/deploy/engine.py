"""One lab's stacks, through Pulumi's Automation API."""

import hashlib
import json
import random
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pulumi import automation

from bulkhead.deploy import failed_creations
from bulkhead.deploy.command import Command
from bulkhead.deploy.events import Tally
from bulkhead.deploy.locks import Locks
from bulkhead.deploy.project import Project, patience
from bulkhead.deploy.pulumi_internals import LeanStack
from bulkhead.deploy.results import Outcome, StackResult, Watcher
from bulkhead.deploy.stack_preview import StackPreview
from bulkhead.deploy.state import STACKS_FOLDER, State
from bulkhead.errors import BulkheadError
from bulkhead.files import read_if_present, write_atomically, writing

# On AWS most operations only wait, and a slow one must not keep the next from starting. In a sandbox none waits, and
# each operation under way makes every checkpoint larger.
_RESOURCES_AT_ONCE, _LOCAL_RESOURCES_AT_ONCE = 64, 8

T = TypeVar("T")

# The last export of each state file in a local backend, after the digest that the file had then.
_exports: dict[Path, tuple[bytes, str]] = {}


@dataclass(frozen=True)
class Deployed:
    resources: int
    updated: str | None


class Engine:
    def __init__(
        self,
        project: Project,
        executable: Path,
        environment: Mapping[str, str],
        locks: Locks,
        secrets_provider: str | None = None,
        local_backend: Path | None = None,
    ) -> None:
        """Take the folder that holds the state as `local_backend`, if it is one. That saves runs of the engine."""
        self._local_backend = local_backend
        self._project, self._secrets_provider = project, secrets_provider
        self.command, self.locks = Command(executable, environment), locks
        self._stacks: dict[str, Future[None]] = {}

    @cached_property
    def _workspace(self) -> automation.LocalWorkspace:
        folder = str(self._project.work_dir)
        return automation.LocalWorkspace(folder, pulumi_command=self.command, secrets_provider=self._secrets_provider)

    def deployed(self) -> dict[str, Deployed]:
        """The lab's stacks that hold resources."""
        if self._local_backend and not (self._local_backend / STACKS_FOLDER).exists():
            return {}
        with explained():
            found = self._workspace.list_stacks()
        return {
            each.name: Deployed(
                each.resource_count, f"{each.last_update:%Y-%m-%dT%H:%M:%SZ}" if each.last_update else None
            )
            for each in found
            if each.resource_count and each.name.startswith(f"{self._project.home.name}.")
        }

    def outputs(self, name: str) -> dict[str, Any]:
        with explained():
            outputs: dict[str, Any] = json.loads(self._pulumi(name, "stack", "output", "--json"))
        return outputs

    def state(self, name: str) -> State:
        with explained():
            return State(name, json.loads(self._export(name)).get("deployment") or {})

    def _export(self, name: str) -> str:
        """Have the engine export a state with its secrets, unless its file is as it was at the last export."""
        path = self._state_file(name)
        digest = _file_digest(path)
        if path in _exports and _exports[path][0] == digest:
            return _exports[path][1]
        exported = self._pulumi(name, "stack", "export", "--show-secrets")
        if path and digest and digest == _file_digest(path):
            _exports[path] = (digest, exported)
        return exported

    def _state_file(self, name: str) -> Path | None:
        return self._local_backend / STACKS_FOLDER / f"{name}.json" if self._local_backend else None

    def states(self) -> list[State]:
        """Of each deployed stack."""
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(self.state, self.deployed()))

    @contextmanager
    def opening(self, names: Iterable[str]) -> Iterator[None]:
        """Create or select these stacks in the background, so that each is ready when its turn comes."""
        pool = ThreadPoolExecutor(1)
        self._stacks = {name: pool.submit(self._open, name) for name in names}
        try:
            yield
        finally:
            pool.shutdown(cancel_futures=True)

    def _settings(self, name: str) -> Path:
        return self._project.work_dir / f"Pulumi.{name}.yaml"

    def _open(self, name: str) -> None:
        # Without this file, the engine would ask for a passphrase for a stack that another machine has made.
        if self._secrets_provider and not (settings := self._settings(name)).exists():
            write_atomically(settings, json.dumps({"secretsprovider": self._secrets_provider}))
        if not ((state_file := self._state_file(name)) and state_file.exists()):
            provider = ["--secrets-provider", self._secrets_provider] if self._secrets_provider else []
            self._pulumi(name, "stack", "select", "--create", *provider)

    def preview(
        self, state: State, watcher: Watcher, *, refresh: bool = False
    ) -> tuple[StackResult, StackPreview | None]:
        """There is no preview if the engine fails. A refresh here changes no state."""
        name, started = state.stack, time.monotonic()
        watcher.working(name, 0, "previewing")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "plan.json")
            flags = ["--json", "--show-sames", "--save-plan", str(path), *["--refresh"] * refresh]
            flags += [f"--replace={urn}" for urn in failed_creations.urns(state)]
            try:
                self._stacks[name].result()
                answer = json.loads(self._pulumi(name, "preview", *flags))
            except automation.CommandError as error:
                outcome = Outcome.INTERRUPTED if self.command.interrupted else Outcome.FAILED
                return StackResult(name, outcome, errors=_diagnoses(error)), None
            plan = {"settings": self._settings(name).read_text(), "steps": json.loads(path.read_bytes())}
        seconds = round(time.monotonic() - started, 1)
        return StackResult(name, Outcome.DONE, seconds=seconds), StackPreview.of(state, answer.get("steps", []), plan)

    def refresh(self, name: str, watcher: Watcher, *, only: Sequence[str]) -> StackResult:
        return self._run(name, watcher, lambda stack, **options: stack.refresh(target=list(only), **options))

    def up(
        self,
        name: str,
        watcher: Watcher,
        *,
        refresh: bool,
        plan: Any = None,
        only: Sequence[str] = (),
        replace: Sequence[str] = (),
    ) -> StackResult:
        """With a plan, the engine refuses any step that is not in it."""
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder, "plan.json")
            if plan:
                wait([self._stacks[name]])
                write_atomically(self._settings(name), plan["settings"])
                write_atomically(saved, json.dumps(plan["steps"]))
            given = {"refresh": refresh or None, "plan": str(saved) if plan else None, "target": list(only)}
            return self._run(
                name, watcher, lambda stack, **options: stack.up(replace=list(replace), **given, **options)
            )

    def destroy(self, name: str, watcher: Watcher, *, refresh: bool, only: Sequence[str] = ()) -> StackResult:
        """`only` names resources, which take their dependents with them."""
        given = {"refresh": refresh or None, "target": list(only), "target_dependents": bool(only) or None}
        return self._run(name, watcher, lambda stack, **options: stack.destroy(**given, **options))

    def amend(self, name: str, watcher: Watcher, edit: Callable[[State], bool]) -> bool:
        """Edit a stack's state while no engine is at work on it. `edit` says whether it has changed anything."""

        def attempt() -> bool:
            if changed := edit(state := self.state(name)):
                self._workspace.import_stack(name, automation.Deployment(3, state.content))
            return changed

        with explained():
            self._stacks[name].result()
            return self._alone(name, watcher, attempt)

    def state_at_rest(self, name: str, watcher: Watcher) -> State:
        """Wait until no engine is at work on a stack, and return its state."""
        with explained():
            return self._alone(name, watcher, lambda: self.state(name))

    def forget(self, name: str) -> None:
        """Remove a stack, and leave in the cloud whatever it still holds."""
        with explained():
            self._pulumi(name, "stack", "rm", "--force", "--yes")

    def _pulumi(self, name: str, *arguments: str) -> str:
        return self.command.run([*arguments, "--stack", name], str(self._project.work_dir), {}).stdout

    def _alone(self, name: str, watcher: Watcher, operation: Callable[[], T]) -> T:
        """Wait for the stack's lock. Two writers that start together may both be refused, so each backs off."""
        deadline, announced = time.monotonic() + patience(), None
        while not self.command.interrupted:
            for lock in (held := self.locks.held(name)):
                if lock.alive is False:
                    self.locks.release(lock)
                    watcher.notice(f"{name} was locked by a command that has since died, and is now unlocked.")
            if not (holders := [str(lock) for lock in held if lock.alive is not False]):
                try:
                    return operation()
                except automation.CommandError as error:
                    if "is currently locked" not in str(error) or time.monotonic() > deadline:
                        raise
            elif time.monotonic() > deadline:
                raise _refusal(f"{name} is still locked by {holders[0]}; if that has died, run `bulkhead unlock`")
            elif holders != announced:
                watcher.notice(f"Waiting for {name}, which is locked by {(announced := holders)[0]}.")
            time.sleep(random.uniform(0.5, 2))
        raise _refusal("interrupted")

    def _run(self, name: str, watcher: Watcher, operation: Callable[..., object]) -> StackResult:
        started, tally, outcome = time.monotonic(), Tally(name, watcher), Outcome.DONE
        watcher.working(name, 0, "starting")
        path = self._project.log(name)
        path.parent.mkdir(exist_ok=True)
        with writing(path), path.open("w", buffering=1) as log:
            options = {
                "on_event": tally,
                "on_output": lambda line: print(line, file=log),
                "parallel": _LOCAL_RESOURCES_AT_ONCE if self._local_backend else _RESOURCES_AT_ONCE,
                "color": "never",
                "show_secrets": False,
            }
            try:
                self._stacks[name].result()
                stack = LeanStack(name, self._workspace, after_command=lambda: tally.ended.wait(2))
                self._alone(name, watcher, lambda: operation(stack, **options))
            except automation.CommandError as error:
                outcome = Outcome.INTERRUPTED if self.command.interrupted else Outcome.FAILED
                print(_cause(error), file=log)
                if outcome is Outcome.FAILED and not tally.errors:
                    tally.errors.append(_cause(error))
        seconds = round(time.monotonic() - started, 1)
        return StackResult(name, outcome, tally.changes, seconds, tuple(tally.errors), tuple(tally.steps))


def _file_digest(path: Path | None) -> bytes | None:
    content = read_if_present(path) if path else None
    return None if content is None else hashlib.sha256(content).digest()


def _refusal(message: str) -> automation.CommandError:
    return automation.CommandError(automation.CommandResult("", message, 1))


def _diagnoses(error: automation.CommandError) -> tuple[str, ...]:
    """With --json, the engine says what went wrong on stdout."""
    said = re.findall(r'"message": (".*"),\s*"severity": "error"', str(error))
    return tuple(" ".join(json.loads(each).split()).removeprefix("error: ") for each in said) or (_cause(error),)


def _cause(error: automation.CommandError) -> str:
    return str(error).rpartition("stderr:")[2].strip().removeprefix("error: ")


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except automation.CommandError as error:
        raise BulkheadError(f"Pulumi failed: {_cause(error)}") from None
