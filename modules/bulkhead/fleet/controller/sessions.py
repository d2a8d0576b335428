# SPDX-License-Identifier: GPL-3.0-or-later
"""Sessions with the runner, the program that stays on a host and runs modules there (files/runner.py)."""

import json
import marshal
import os
import shlex
import socket
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import MAGIC_NUMBER
from typing import Any, NamedTuple

from bulkhead import folders
from bulkhead.fleet.controller import payloads
from bulkhead.fleet.routes import HostRoute

_BOOTSTRAP = "import marshal, sys; sys.path[:] = filter(None, sys.path); exec(marshal.load(sys.stdin.buffer))"
_GREETING = b"bulkhead-runner "
_MOST_RESTARTS = 10
_MARSHAL_VERSION = 4  # Every Python from 3.4 on reads it.


class HostAnswer(NamedTuple):
    """The exit status of a command or a module, and what it printed."""

    status: int
    output: str
    errors: str


@dataclass(frozen=True)
class ShellCommand:
    """A command for the host's shell."""

    text: str
    input: bytes = b""


class SessionError(Exception):
    """The runner ended, or never started. The message is what ssh or sudo said."""

    def __init__(self, message: str, status: int | None, *, started: bool) -> None:
        super().__init__(message)
        self.status, self.started = status, started


class RunnerSession:
    """One runner. It starts with the first request, and serves one request at a time."""

    def __init__(self, route: HostRoute) -> None:
        self.route, self.in_use = route, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._sent: dict[str, str] = {}
        self._magic_number: bytes | None = None

    def run(self, work: ShellCommand | payloads.Module, deadline: float | None, *, fork: bool = True) -> HostAnswer:
        """Run a command or a module. Raise TimeoutError at `deadline`, which is a time by `time.monotonic`."""
        try:
            for _ in range(_MOST_RESTARTS):
                if answer := self._exchange(work, deadline, fork=fork):
                    break
                self.close()  # The host's accounts or their settings have changed since this runner's login.
            status, output, errors = answer
            return HostAnswer(int(status), str(output), str(errors))
        except TimeoutError:
            self.close()
            raise
        except (OSError, EOFError, TypeError, ValueError) as error:
            raise self._failure(error) from None

    def finish(self) -> None:
        """End the runner, and wait until it has gone from the host."""
        if self._process:
            with suppress(OSError, subprocess.TimeoutExpired):
                self._socket.shutdown(socket.SHUT_WR)
                self._process.wait(5)
        self.close()

    def close(self) -> None:
        if self._process:
            self._answers.close()
            self._socket.close()
            self._errors.close()
            with suppress(PermissionError, subprocess.TimeoutExpired):  # A local sudo ends when its input does.
                self._process.terminate()
                self._process.wait(5)
        self._process, self._sent, self._magic_number = None, {}, None

    def _exchange(self, work: ShellCommand | payloads.Module, deadline: float | None, *, fork: bool) -> Any:
        if not self._process or self._process.poll() is not None:
            self._start(deadline)
        if isinstance(work, ShellCommand):
            self._send({"command": work.text, "input": work.input}, deadline)
        else:
            request = {"module": work.name, "profile": work.profile, "arguments": work.arguments, "fork": fork}
            self._send(request | {"files": self._unsent(work.files)}, deadline)
        return json.loads(self._receive(deadline))

    def _start(self, deadline: float | None) -> None:
        self.close()
        self._socket, theirs = socket.socketpair()
        self._answers = self._socket.makefile("rb")
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        with theirs:
            command = self.route.command(f"exec {self.route.python} -c {shlex.quote(_BOOTSTRAP)}")
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=self._errors, cwd=self.route.folder
            )
        self._send(_runner(), deadline)
        while not (line := self._receive(deadline)).startswith(_GREETING):
            pass  # A login script may print something first.
        self._magic_number = bytes.fromhex(line.removeprefix(_GREETING).decode())

    def _unsent(self, files: Mapping[str, str]) -> dict[str, tuple[bool, bytes]]:
        """Return the files that the runner lacks, as bytecode if its Python is the same as this one."""
        unsent = {path: digest for path, digest in files.items() if self._sent.get(path) != digest}
        self._sent |= unsent
        if self._magic_number == MAGIC_NUMBER:
            return {path: (True, payloads.bytecode(path, digest)) for path, digest in unsent.items()}
        return {path: (False, payloads.source(digest)) for path, digest in unsent.items()}

    def _send(self, request: Any, deadline: float | None) -> None:
        self._set_deadline(deadline)
        self._socket.sendall(marshal.dumps(request, _MARSHAL_VERSION))

    def _receive(self, deadline: float | None) -> bytes:
        self._set_deadline(deadline)
        if not (line := self._answers.readline()).endswith(b"\n"):
            raise EOFError("the host closed the connection")
        return line

    def _set_deadline(self, deadline: float | None) -> None:
        self._socket.settimeout(deadline and max(deadline - time.monotonic(), 0.001))

    def _failure(self, error: Exception) -> SessionError:
        status, errors, started = None, "", bool(self._magic_number)
        if self._process:
            try:
                status = self._process.wait(5)
            except subprocess.TimeoutExpired:
                status = None
            errors = os.pread(self._errors.fileno(), 2**16, 0).decode(errors="replace").strip()
        self.close()
        return SessionError(errors or str(error), status, started=started)


class SessionPool:
    """The open sessions of this process."""

    def __init__(self) -> None:
        self._sessions: defaultdict[HostRoute, list[RunnerSession]] = defaultdict(list)

    @contextmanager
    def borrow(self, route: HostRoute, *, wait: bool = False) -> Iterator[RunnerSession]:
        """Lend a session. If all of the route's are in use, open another, or with `wait` queue for the first."""
        session = next((session for session in self._sessions[route] if session.in_use.acquire(blocking=wait)), None)
        if not session:
            session = RunnerSession(route)
            session.in_use.acquire()
            self._sessions[route].append(session)
        try:
            yield session
        finally:
            session.in_use.release()

    def close(self, destination: str | None = None) -> None:
        """End the idle sessions, or those with one of ssh's destinations. Each starts again when it is next used."""
        for route, sessions in list(self._sessions.items()):
            for session in sessions if destination in (None, route.login[-1]) else ():
                if session.in_use.acquire(blocking=False):
                    session.close()
                    session.in_use.release()


@cache
def _runner() -> bytes:
    return (folders.bundled() / "ansible" / "rollout" / "files" / "runner.py").read_bytes()


pool = SessionPool()
