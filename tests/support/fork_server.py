"""Run `bulkhead` in a fork of a process that has already imported most of it, which saves half a second a command.

A fork is a real process with the caller's environment, folder and streams, and it ends as the real command does. The
modules that look at the terminal, `cli` and `report`, are imported only after the fork.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock

# Python reads these as it starts, so a fork cannot be given other values.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")
PRELOADED_LIBRARIES = ("boto3", "pulumi.automation", "rich.console", "rich.live", "rich.table", "typer")
PRELOADED_PACKAGES = ("app", "estate", "isolation", "spec", "targets")

_ORIGINAL_ENVIRONMENT = dict(os.environ)
_starting = Lock()


def can_run(environment):
    def read_at_start(variables):
        return {name: value for name, value in variables.items() if name.startswith(READ_AT_START)}

    return read_at_start(environment) == read_at_start(_ORIGINAL_ENVIRONMENT)


def run(command, *, cwd, environment):
    """Return what `subprocess.run` would, with nothing on stdin and with the output captured as text."""
    with _starting:
        server = _server()
    ours, theirs = socket.socketpair()
    (stdout_reader, stdout_writer), (stderr_reader, stderr_writer) = os.pipe(), os.pipe()
    with ours, os.fdopen(stdout_reader) as stdout, os.fdopen(stderr_reader) as stderr, ThreadPoolExecutor(1) as pool:
        descriptors = [theirs.detach(), stdout_writer, stderr_writer]
        socket.send_fds(server, [b"\0"], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        ours.sendall(json.dumps([list(map(str, command)), str(cwd), environment]).encode())
        ours.shutdown(socket.SHUT_WR)
        errors, output = pool.submit(stderr.read), stdout.read()
        status = ours.recv(16)
        assert status, "the fork server has ended; its traceback is on stderr"
        return subprocess.CompletedProcess(command, int(status), output, errors.result())


@cache
def _server():
    """Start the server, which ends when the returned socket is closed."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", __file__]
        server = subprocess.Popen(command, env=_ORIGINAL_ENVIRONMENT, cwd="/", stdin=theirs, stdout=subprocess.DEVNULL)
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


def _preload():
    for name in PRELOADED_LIBRARIES:
        importlib.import_module(name)
    [root] = importlib.import_module("bulkhead").__path__
    for name in PRELOADED_PACKAGES:
        for module in pkgutil.walk_packages([str(Path(root, name))], f"bulkhead.{name}.", onerror=lambda _: None):
            with suppress(Exception):  # A broken module fails only the commands that import it.
                importlib.import_module(module.name)
    assert "bulkhead.report.terminal" not in sys.modules
    gc.freeze()  # The collector would otherwise make each fork copy every page.


def _serve():
    """Fork for each request. This returns only in a fork that has been prepared to run a command."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 3)[1]:
            if not os.fork():
                break
            for descriptor in descriptors:
                os.close(descriptor)
        else:
            os._exit(0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    caller, stdout, stderr = descriptors
    if child := os.fork():  # This parent only waits, so that it can report a death by a signal too.
        os.close(stdout)
        os.close(stderr)
        os.write(caller, b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    with os.fdopen(caller) as request:
        sys.argv, cwd, environment = json.load(request)
    for number, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
        os.dup2(descriptor, number)
        os.close(descriptor)
    # The old objects remember whether the server's own streams were terminals, or could seek.
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", errors=sys.stdout.errors, closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, errors=sys.stderr.errors, closefd=False)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None


if __name__ == "__main__":
    _preload()
    _serve()
    importlib.import_module("bulkhead.cli.app").main()
