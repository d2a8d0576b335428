"""The program that stays on a host for one session, and runs Ansible's modules and commands there.

Plain Ansible logs in, starts Python and compiles its libraries for every module. This program does that once. It reads
marshalled requests from standard input, and answers each with one line of JSON. It needs only Python 3.8, and writes
nothing to the host's disk. The other end is `bulkhead.fleet.controller.sessions`.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import json
import marshal
import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import MAGIC_NUMBER
from types import CodeType, ModuleType
from typing import IO, Any

LOADER = "ansible.module_utils._internal._ansiballz._loader"
PROFILES = "ansible.module_utils._internal._json._profiles"
PRELOADED = (LOADER, f"{PROFILES}._module_legacy_c2m", f"{PROFILES}._module_legacy_m2c", "pkgutil")
# A login or sudo reads these once, to give this process its groups, environment, limits and rights.
LOGIN_FILES: tuple[str, ...] = ("/etc/group", "/etc/passwd", "/etc/environment", "/etc/default/locale", "/etc/sudoers")
LOGIN_FILES += ("/etc/sudoers.d", "/etc/security/limits.conf", "/etc/security/limits.d", "/etc/security/pam_env.conf")


class MemoryImporter:
    """Imports the files that the controller has sent, each as source text or as bytecode."""

    def __init__(self) -> None:
        self.files: dict[str, tuple[bool, bytes]] = {}

    def path_of(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        return next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in self.files), None)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        path = self.path_of(name)
        if not path:
            return None
        spec = ModuleSpec(name, self, origin=path, is_package=path.endswith("/__init__.py"))  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def get_code(self, name: str) -> CodeType:
        path = str(self.path_of(name))
        is_bytecode, content = self.files[path]
        code: CodeType = marshal.loads(content) if is_bytecode else compile(content, path, "exec", dont_inherit=True)
        return code

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self.get_code(module.__name__), vars(module))


def run_module(request: dict[str, Any]) -> int:
    """Run a module in this process as Ansible's own wrapper would, and return its exit status."""
    try:
        sys.modules[LOADER].run_module(
            json_params=request["arguments"].encode(),
            profile=request["profile"],
            module_fqn=request["module"],
            modlib_path="",
            extensions={},
        )
    except SystemExit as ending:
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
        return ending.code if isinstance(ending.code, int) else int(ending.code is not None)
    finally:
        atexit._run_exitfuncs()  # This is when a module deletes its temporary folder.
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


def run_module_here(request: dict[str, Any]) -> int:
    """Run a module without a fork, and undo what it commonly does to its process."""
    folder, environment = os.open(".", os.O_RDONLY), os.environ.copy()
    try:
        return run_module(request)
    finally:
        os.fchdir(folder)
        os.close(folder)
        if os.environ != environment:
            os.environ.clear()
            os.environ.update(environment)
        warnings = sys.modules["ansible.module_utils.common.warnings"]
        warnings._global_warnings.clear()
        warnings._global_deprecations.clear()


def run_module_in_child(request: dict[str, Any], channels: list[IO[bytes]]) -> int:
    child = os.fork()
    if child:
        return wait_for(child)
    status = 1
    try:
        for channel in channels:  # A daemon that the module starts must not keep the session open.
            os.close(channel.fileno())
        importlib.invalidate_caches()  # An earlier task may have installed a library.
        status = run_module(request)
    finally:
        os._exit(status)


def wait_for(child: int) -> int:
    status = os.waitpid(child, 0)[1]
    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)


def replace_stream(descriptor: int, content: bytes = b"") -> None:
    """Point standard input, output or error at a new file in memory."""
    if hasattr(os, "memfd_create"):
        stream: IO[bytes] = os.fdopen(os.memfd_create("bulkhead"), "r+b")
    else:  # The host may be a Mac that a task is delegated to. Elsewhere, this import would slow every session.
        import tempfile

        stream = tempfile.TemporaryFile()  # noqa: SIM115 (the block below closes it)
    with stream:
        stream.write(content)
        stream.seek(0)
        os.dup2(stream.fileno(), descriptor)


def written_to(descriptor: int) -> str:
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="surrogateescape")


def answer(request: dict[str, Any], channels: list[IO[bytes]]) -> list[object]:
    """Carry out one request, and return its exit status, output and errors."""
    replace_stream(0, request.get("input", b""))
    replace_stream(1)
    replace_stream(2)
    if "command" in request:
        ignored_by_python = (13, 25)  # SIGPIPE and SIGXFSZ
        shell = os.posix_spawn("/bin/sh", ["sh", "-c", request["command"]], os.environ, setsigdef=ignored_by_python)
        status = wait_for(shell)
    else:
        if LOADER not in sys.modules:
            for name in PRELOADED:
                importlib.import_module(name)
            gc.freeze()  # A child's collector would touch, and so copy, every page of this process.
        # After `sudo -u`, the folder may be closed to this user. A module would leave it, with no way to come back.
        needs_fork = request["fork"] or not os.access(".", os.R_OK | os.X_OK)
        status = run_module_in_child(request, channels) if needs_fork else run_module_here(request)
    return [status, written_to(1), written_to(2)]


def signature(path: str) -> object:
    """Return a value that changes whenever a file does, or any file in a folder."""
    try:
        if os.path.isdir(path):  # noqa: PTH112 (pathlib is slow to import)
            return {entry.name: signature(entry.path) for entry in os.scandir(path)}
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def main() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    importer, login = MemoryImporter(), list(map(signature, LOGIN_FILES))
    sys.meta_path.insert(0, importer)
    answers.write(f"\nbulkhead-runner {MAGIC_NUMBER.hex()}\n".encode())
    answers.flush()
    while requests.peek(1):
        request = marshal.load(requests)
        if list(map(signature, LOGIN_FILES)) != login:
            answers.write(b"null\n")  # This asks the controller to send the request to a new runner.
            answers.flush()
            break
        importer.files.update(request.get("files", {}))
        answers.write(json.dumps(answer(request, [requests, answers])).encode() + b"\n")
        answers.flush()
    os._exit(0)  # Python's own shutdown takes longer than most requests.


if __name__ == "__main__":
    main()
