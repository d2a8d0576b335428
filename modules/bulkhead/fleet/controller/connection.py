# SPDX-License-Identifier: GPL-3.0-or-later
"""A connection that sends an action's commands and modules through a session, in place of a new login for each."""

import re
import shlex
import threading
import time
from concurrent.futures import Future
from contextvars import copy_context
from functools import cached_property
from pathlib import Path
from typing import Any

import ansible
from ansible._internal._errors._task_timeout import TaskTimeoutError
from ansible.errors import AnsibleConnectionFailure

from bulkhead.fleet.controller import payloads, turns
from bulkhead.fleet.controller.observer import observer
from bulkhead.fleet.controller.sessions import HostAnswer, SessionError, ShellCommand, pool
from bulkhead.fleet.routes import SSH_FAILED, HostRoute

_SHELL = "/bin/sh"
_LARGEST_INLINE_FILE = 2**20
_LEAST_CLEANUP_SECONDS = 30
_LONGEST_RETRY_PAUSE = 30
# Every copy and template runs these two. They leave nothing behind in their process, so they need no fork.
_UNFORKED = ("ansible.modules.stat", "ansible.modules.file")


def builtin_name(plugin: Any) -> str | None:
    """Return the name of a plugin that is part of Ansible itself, or None for anyone else's."""
    path = Path(plugin._original_path)
    return path.stem if path.is_relative_to(Path(ansible.__file__).parent) else None


def can_use_sessions(connection: Any) -> bool:
    """Return whether the connection is one that never prompts: local or ssh with a key, and sudo with no password."""
    kind, become, context = builtin_name(connection), connection.become, connection._play_context
    if kind not in ("ssh", "local") or builtin_name(connection._shell) != "sh" or context.executable != _SHELL:
        return False
    if become and (builtin_name(become) != "sudo" or become.get_option("become_pass")):
        return False
    if kind == "ssh" and (context.password or any(map(connection.get_option, ("password", "private_key")))):
        return False
    return bool(connection.is_pipelining_enabled())


class TimedConnection:
    """Stands in for one of Ansible's connections during one action, and keeps the task's time without a signal."""

    def __init__(self, plain: Any, timeout: int) -> None:
        self._plain, self.timeout = plain, timeout
        self._deadline = time.monotonic() + timeout if timeout else None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        return self._without_session("exec_command", cmd, in_data, sudoable)  # type: ignore[no-any-return]

    def put_file(self, in_path: str, out_path: str) -> None:
        self._without_session("put_file", in_path, out_path)

    def begin_cleanup(self) -> None:
        """Allow time to delete the action's temporary files, even if the action has used all of its own."""
        self._deadline = self._deadline and time.monotonic() + max(self.timeout, _LEAST_CLEANUP_SECONDS)

    @property
    def _remaining(self) -> float | None:
        return self._deadline and max(self._deadline - time.monotonic(), 0)

    def _without_session(self, method: str, *arguments: Any) -> Any:
        """Call Ansible's own connection. It cannot be interrupted, so it gets a thread that can be left behind."""
        outcome: Future[Any] = Future()

        def call() -> None:
            try:
                outcome.set_result(getattr(self._plain, method)(*arguments))
            except BaseException as error:
                outcome.set_exception(error)

        if self._remaining != 0:
            with turns.given_up():
                (thread := threading.Thread(target=copy_context().run, args=[call], daemon=True)).start()
                thread.join(self._remaining)
        if not outcome.done():
            raise self._timed_out()
        return outcome.result()

    def _timed_out(self) -> BaseException:
        observer.note_obstacle("a task timed out")
        error: BaseException = TaskTimeoutError(self.timeout)
        return error


class SessionConnection(TimedConnection):
    """Uses a session wherever one can do the work, and leaves the rest to Ansible's connection."""

    def __init__(self, plain: Any, python: str, timeout: int) -> None:
        super().__init__(plain, timeout)
        self._python = python
        self.reusable_route: HostRoute | None = None
        """The route of the last command, if that is all that Ansible itself would need to reach the host."""

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        become, text = self._unwrap(cmd)
        # With an `environment`, the command starts with assignments, which have to be made before Python starts.
        module = payloads.unpack(in_data) if in_data and re.fullmatch(r"[\w./+-]+", text) else None
        route = self._route(become, text if module else self._python)
        work = module or ShellCommand(text, bytes(in_data or b""))
        if not (answer := self._run(route, work)):
            return super().exec_command(cmd, in_data, sudoable)
        self.reusable_route = None if self._retries else route
        observer.note_call(route, work, answer)
        return answer.status, _encoded(answer.output), _encoded(answer.errors)

    def put_file(self, in_path: str, out_path: str) -> None:
        observer.note_obstacle("a task copies a file to the host")
        if Path(in_path).stat().st_size <= _LARGEST_INLINE_FILE:
            command = ShellCommand(f"cat > {shlex.quote(out_path)}", Path(in_path).read_bytes())
            if (answer := self._run(self._route("", self._python), command)) and not answer.status:
                return
        super().put_file(in_path, out_path)

    def reset(self) -> None:
        """Drop every connection to the host, as it is rebooting."""
        pool.close(destination=self._login[-1])
        del self._login  # The caller may have changed the connection's options.
        self._without_session("reset")

    @cached_property
    def _login(self) -> tuple[str, ...]:
        if self._plain.transport == "local":
            return _SHELL, "-c"
        self._plain.host = self._plain.get_option("host") or self._plain._play_context.remote_addr
        command = self._plain._build_command(self._plain.get_option("ssh_executable"), "ssh", self._plain.host)
        return tuple(word.decode(errors="surrogateescape") for word in command)

    def _route(self, become: str, python: str) -> HostRoute:
        folder = self.cwd if self._plain.transport == "local" else None
        return HostRoute(self._login, become, python, folder and folder.decode(errors="surrogateescape"))

    def _unwrap(self, cmd: str) -> tuple[str, str]:
        """Split `sh -c 'sudo ... sh -c "echo MARK ; COMMAND" && sleep 0'` into sudo's words and the command."""
        text = shlex.split(cmd)[-1].removesuffix(" && sleep 0")
        mark = self._plain.become and self._plain.become.success
        if not mark or mark not in text:
            return "", text
        *become, text = shlex.split(text)
        return shlex.join(become), text.removeprefix(f"echo {mark} ; ")

    def _run(self, route: HostRoute, work: ShellCommand | payloads.Module) -> HostAnswer | None:
        """Return the host's answer, or None if no session starts, so that Ansible can try and give its own reason."""
        attempt = 0
        while True:
            try:
                return self._run_once(route, work)
            except TimeoutError:
                raise self._timed_out() from None
            except SessionError as error:
                observer.note_obstacle("a session with the host failed")
                if not error.started and error.status != SSH_FAILED:
                    return None
                if error.status != SSH_FAILED or attempt >= self._retries:
                    raise AnsibleConnectionFailure(f"Failed to connect to the host via ssh: {error}") from None
            with turns.given_up():  # These are the pauses of Ansible's `reconnection_retries`.
                pause = min(2**attempt - 1, _LONGEST_RETRY_PAUSE)
                time.sleep(pause if self._remaining is None else min(pause, self._remaining))
            attempt += 1

    def _run_once(self, route: HostRoute, work: ShellCommand | payloads.Module) -> HostAnswer:
        if self._remaining == 0:
            raise TimeoutError
        fork = isinstance(work, ShellCommand) or work.name not in _UNFORKED
        is_other_user = route.become and str(self._plain.become.get_option("become_user")) not in ("root", "#0")
        with observer.paused(), turns.given_up(), pool.borrow(route) as session:
            answer = session.run(work, self._deadline, fork=fork)
            if is_other_user:  # An account that has a process cannot be removed or given another ID.
                session.finish()
            return answer

    @property
    def _retries(self) -> int:
        return int(self._plain.get_option("reconnection_retries")) if self._plain.transport == "ssh" else 0


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
