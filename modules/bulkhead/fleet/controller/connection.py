# SPDX-License-Identifier: GPL-3.0-or-later
"""A connection that sends an action's commands and modules through a session, in place of a new login for each."""

import re
import shlex
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import ansible
from ansible.errors import AnsibleConnectionFailure, AnsibleError

from bulkhead.fleet.controller import payloads, turns
from bulkhead.fleet.controller.observer import observer
from bulkhead.fleet.controller.sessions import HostAnswer, SessionError, ShellCommand, pool
from bulkhead.fleet.routes import SSH_FAILED, HostRoute

_SHELL = "/bin/sh"
_LARGEST_INLINE_FILE = 2**20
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


class SessionConnection:
    """Stands in for one of Ansible's connections during one action, and leaves to it whatever a session cannot do."""

    def __init__(self, plain: Any, python: str, timeout: int) -> None:
        self._plain, self._python, self.timeout = plain, python, timeout
        self._deadline = time.monotonic() + timeout if timeout else None
        self.reusable_route: HostRoute | None = None
        """The route of the last command, if that is all that Ansible itself would need to reach the host."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain, name)

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        become, text = self._unwrap(cmd)
        # With an `environment`, the command starts with assignments, which have to be made before Python starts.
        module = payloads.unpack(in_data) if in_data and re.fullmatch(r"[\w./+-]+", text) else None
        route = self._route(become, text if module else self._python)
        work = module or ShellCommand(text, bytes(in_data or b""))
        if not (answer := self._run(route, work)):
            return self._without_session("exec_command", cmd, in_data, sudoable)  # type: ignore[no-any-return]
        self.reusable_route = None if self._retries else route
        observer.note_call(route, work, answer)
        return answer.status, _encoded(answer.output), _encoded(answer.errors)

    def put_file(self, in_path: str, out_path: str) -> None:
        observer.note_obstacle("a task copies a file to the host")
        if Path(in_path).stat().st_size <= _LARGEST_INLINE_FILE:
            command = ShellCommand(f"cat > {shlex.quote(out_path)}", Path(in_path).read_bytes())
            if (answer := self._run(self._route("", self._python), command)) and not answer.status:
                return
        self._without_session("put_file", in_path, out_path)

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
        try:
            with observer.paused(), turns.given_up(), pool.borrow(route) as session:
                return session.run(
                    work, self._deadline, fork=isinstance(work, ShellCommand) or work.name not in _UNFORKED
                )
        except TimeoutError:
            observer.note_obstacle("a task timed out")
            raise AnsibleError(f"Timed out after {self.timeout} second(s).") from None
        except SessionError as error:
            observer.note_obstacle("a session with the host failed")
            if error.started or (error.status == SSH_FAILED and not self._retries):
                raise AnsibleConnectionFailure(f"Failed to connect to the host via ssh: {error}") from None
            return None

    @property
    def _retries(self) -> int:
        return int(self._plain.get_option("reconnection_retries")) if self._plain.transport == "ssh" else 0

    def _without_session(self, method: str, *arguments: Any) -> Any:
        with turns.given_up():
            return getattr(self._plain, method)(*arguments)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
