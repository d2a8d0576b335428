# SPDX-License-Identifier: GPL-3.0-or-later
"""Watch a run of the roles, and learn everything that its result depended on.

A run is a function of the hosts' answers and of what the controller reads. The connection reports the answers. Python's
audit events report the rest: each file that is opened, each template that is compiled, and each fork. Whatever could
not be checked again later is an obstacle, and a host with an obstacle gets no transcript.
"""

import os
import re
import stat
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ansible
from ansible.constants import DEFAULT_LOCAL_TMP

from bulkhead import folders
from bulkhead.fleet.controller import templates
from bulkhead.fleet.controller.payloads import Module
from bulkhead.fleet.controller.sessions import HostAnswer, ShellCommand
from bulkhead.fleet.routes import HostRoute

OWN_ACTIONS = ("bulkhead_agent", "bulkhead_settings", "bulkhead_transcript")
_PURE_LOOPS = (None, "dict", "flattened", "indexed_items", "items", "list", "nested", "subelements", "together")
_META_OF_ONE_HOST = ("end_host", "end_role", "flush_handlers", "noop", "reset_connection", "role_complete")
_PLUGIN_MODULE = re.compile(r"ansible(_collections\.\w+\.\w+)?\.plugins\.(action|filter|test|vars)\.")
# Ansible's commands that find, make and remove its temporary folder on the host.
_HOUSEKEEPING = re.compile(r"^echo ~\S*$|/ansible-tmp-\d")


@dataclass
class Observations:
    """What was seen of one host's tasks, or of the work that all hosts share."""

    calls: list[tuple[HostRoute, ShellCommand | Module, HostAnswer]] = field(default_factory=list)
    delegates: set[str] = field(default_factory=set)
    impure_templates: list[tuple[str, Mapping[str, Any]]] = field(default_factory=list)
    """The code of each template that reads more than variables, with the variables of its task."""
    obstacle: str | None = None


@dataclass
class _TaskWatch:
    """What has been seen of the task that a thread is running."""

    seen: Observations
    name: str
    variables: Mapping[str, Any]
    is_impure: bool = False
    reads_other_hosts: bool = False
    hides_failure: bool = False


_task: ContextVar[_TaskWatch | None] = ContextVar("task", default=None)
_diverted: ContextVar[list[str] | None] = ContextVar("diverted", default=None)


class Observer:
    """Collects the observations of this process's one run."""

    def __init__(self) -> None:
        self.hosts: defaultdict[str, Observations] = defaultdict(Observations)
        self.shared = Observations()
        self.files: dict[str, str] = {}
        """The signature of each file and folder that was read."""
        self.words: set[str] = set()
        """The names that the templates used."""
        self.reads_any_fact = False
        self.couples_hosts = False
        """Whether one host's result can depend on another's facts, or on which hosts take part."""
        self._earlier_modules: set[str] = set()
        self._transient: tuple[str, ...] = ()

    def start(self) -> None:
        """Begin to listen to audit events. Files that were read before this are the inventory's."""
        self._earlier_modules = set(sys.modules)
        scratch = str(Path(os.environ["ANSIBLE_SSH_CONTROL_PATH_DIR"]).parent)
        self._transient = tuple(f"{folder}/" for folder in ("/dev", "/proc", scratch, DEFAULT_LOCAL_TMP))
        handlers = {
            "compile": self._on_compile,
            "open": self._on_open,
            "os.fork": self._on_fork,
            "os.listdir": self._on_read,
            "os.scandir": self._on_read,
        }

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](*arguments)  # type: ignore[operator]

        sys.addaudithook(audit)

    @contextmanager
    def paused(self) -> Iterator[list[str]]:
        """Ignore what this thread does for Bulkhead's own purposes. Yield the code of the templates it compiles."""
        token = _diverted.set(compiled := list[str]())
        try:
            yield compiled
        finally:
            _diverted.reset(token)

    @contextmanager
    def watching(self, host: Any, task: Any, variables: Mapping[str, Any]) -> Iterator[None]:
        """Put what this thread does down to one host's task."""
        if task.action in OWN_ACTIONS:
            with self.paused():
                yield
            return
        token = _task.set(watch := _TaskWatch(self.hosts[host.name], task.get_name(), variables))
        try:
            self.couples_hosts |= bool(task.run_once or task.delegate_facts)
            if task.loop_with not in _PURE_LOOPS:
                self.note_obstacle(f"it uses with_{task.loop_with}")
            yield
            if watch.is_impure and watch.reads_other_hosts:
                self.note_obstacle("it has a lookup and reads another host's variables")
        finally:
            _task.reset(token)

    def note_obstacle(self, reason: str) -> None:
        """Keep the present task's host from getting a transcript, or outside a task every host."""
        if _diverted.get() is None:
            watch = _task.get()
            seen = watch.seen if watch else self.shared
            seen.obstacle = seen.obstacle or (f"{watch.name}: {reason}" if watch else reason)

    def note_play(self, play: Any) -> None:
        """Notice a pattern such as `gpu[0]`, which picks a host by its place among the others."""
        self.couples_hosts |= "[" in "".join(map(str, play.hosts))

    def note_meta(self, kind: str) -> None:
        self.couples_hosts |= kind not in _META_OF_ONE_HOST

    def note_action(self, task: Any, action: str | None) -> None:
        """Take note of a task whose arguments have been templated, and that is about to run."""
        if not (watch := _task.get()):
            return
        if task.delegate_to:
            watch.seen.delegates.add(str(task.delegate_to))
            watch.reads_other_hosts = True
        if action in ("copy", "template") and str(task.args.get("dest")).startswith("~"):
            self.note_obstacle("its destination is in a home folder")
        # Looking for a file that is missing raises no audit event, so such a failure must not pass unseen.
        watch.hides_failure = action in ("copy", "include_vars", "template")
        if watch.hides_failure and task.failed_when:
            self.note_obstacle("it may ignore a missing file")

    def note_call(self, route: HostRoute, work: ShellCommand | Module, answer: HostAnswer) -> None:
        watch = _task.get()
        if watch and not (isinstance(work, ShellCommand) and not route.become and _HOUSEKEEPING.search(work.text)):
            watch.seen.calls.append((route, work, answer))

    def note_result(self, result: Mapping[str, Any]) -> None:
        watch = _task.get()
        if result.get("changed"):
            self.note_obstacle("it would change the host")
        elif watch and watch.hides_failure and result.get("failed"):
            self.note_obstacle("it failed")

    def foreign_plugin(self) -> str | None:
        """Return the file of a plugin that ran on the controller and is neither Ansible's nor Bulkhead's."""
        trusted = (f"{Path(ansible.__file__).parent}/", f"{folders.bundled() / 'ansible' / 'rollout'}/")
        for name, module in list(sys.modules.items()):
            is_inventory_plugin = ".vars." in name and name in self._earlier_modules
            path = _PLUGIN_MODULE.match(name) and not is_inventory_plugin and getattr(module, "__file__", None)
            if isinstance(path, str) and not path.startswith(trusted):
                return path
        return None

    def _on_compile(self, source: Any, _filename: Any) -> None:
        if not isinstance(source, bytes) or not source.startswith(b"from jinja2.runtime import"):
            return
        code = source.decode()
        if (diverted := _diverted.get()) is not None:
            diverted.append(code)
            return
        found, watch = templates.dependencies(code), _task.get()
        self.words |= found.words
        self.reads_any_fact |= found.reads_any_fact
        self.couples_hosts |= found.reads_other_hosts
        if watch:
            watch.is_impure |= found.is_impure
            watch.reads_other_hosts |= found.reads_other_hosts
            if found.is_impure:
                watch.seen.impure_templates.append((code, dict(watch.variables)))
        elif found.is_impure:
            self.note_obstacle("a play, a task's name or an include has a lookup")

    def _on_open(self, path: Any, _mode: Any, flags: int) -> None:
        if flags & os.O_ACCMODE == os.O_RDONLY:
            self._on_read(path)

    def _on_read(self, given: Any) -> None:
        if isinstance(given, int) or _diverted.get() is not None:
            return
        path = os.path.abspath(os.fsdecode(given or "."))  # noqa: PTH100 (the link itself may be changed later)
        if path not in self.files and not (f"{path}/".startswith(self._transient) or "/__pycache__" in path):
            with self.paused():
                self.files[path] = signature(path)

    def _on_fork(self) -> None:
        self.note_obstacle("it runs in a worker process, where it cannot be observed")


def signature(path: str) -> str:
    """Return a text that changes whenever the file does, or the folder's list of names."""
    try:
        status = Path(path).stat()
        if stat.S_ISDIR(status.st_mode):
            return "/".join(sorted(set(os.listdir(path)) - {"__pycache__"}))  # noqa: PTH208 (only names are needed)
    except OSError as error:
        return f"error {error.errno}"
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


observer = Observer()
