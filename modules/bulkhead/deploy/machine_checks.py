"""Checks that this machine can run the engine."""

import os
import platform
import shutil
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bulkhead import folders
from bulkhead.deploy import order
from bulkhead.errors import BulkheadError
from bulkhead.programs.manifest import PinnedProgram

_UNPACKED = 6  # A package and its content together take this many times the download.
_WORKING_SPACE = order.GIB // 4


@dataclass(frozen=True)
class DoctorCheck:
    """One line of `bulkhead doctor`."""

    name: str
    status: Literal["ok", "note", "problem"]
    detail: str


def checks(programs: Sequence[PinnedProgram]) -> Iterator[DoctorCheck]:
    """Yield a check of the system, of the memory, of the folders, and of each of these programs."""
    system = f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}"
    if system.startswith("Linux on x86_64"):
        yield DoctorCheck("system", "ok", system)
    else:
        yield DoctorCheck(
            "system", "problem" if os.name != "posix" else "note", f"{system}; only Linux on x86_64 is tested"
        )
    yield attempt("memory", _memory)
    yield attempt("loopback", _loopback)
    to_fetch = sum(pin.size for program in programs if not program.find() for pin in list(program.pins.values())[:1])
    yield attempt("state folder", lambda: _folder(folders.home(), "BULKHEAD_HOME", _WORKING_SPACE))
    yield attempt("cache folder", lambda: _folder(folders.cache(), "BULKHEAD_CACHE", to_fetch * _UNPACKED))
    for program in programs:
        if (path := program.find()) is None:
            yield DoctorCheck(program.name, "note", f"{program.version} is not here yet; `bulkhead up` fetches it")
        elif os.access(path, os.X_OK):
            yield DoctorCheck(program.name, "ok", program.version)
        else:
            yield DoctorCheck(
                program.name, "problem", f"{path} cannot be run; delete {program.folder} to fetch it again"
            )


def attempt(name: str, probe: Callable[[], str | None]) -> DoctorCheck:
    """Run a probe as a check. What it returns is the detail, and an error is a problem."""
    try:
        return DoctorCheck(name, "ok", probe() or "ready")
    except (BulkheadError, OSError) as error:
        return DoctorCheck(name, "problem", str(error))


def _memory() -> str:
    free = order.available_memory()
    if free < order.LEAST_MEMORY:
        raise BulkheadError(f"{free / order.GIB:.1f} GiB free; one stack needs {order.LEAST_MEMORY // order.GIB} GiB")
    at_once = order.stacks_at_once(min(free, order.DEFAULT_MEMORY))
    return f"{free / order.GIB:.1f} GiB free; up to {at_once} tenants deploy at once"


def _loopback() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname(), timeout=5):
        return "127.0.0.1 takes connections"


def _folder(path: Path, variable: str, needed: int) -> str:
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise BulkheadError(f"{nearest} is not a folder that you can write to; set {variable} to one")
    free = shutil.disk_usage(nearest).free
    if free < needed:
        raise BulkheadError(
            f"{path} has {free / 1e9:.1f} GB free and needs {needed / 1e9:.1f}; set {variable} elsewhere"
        )
    return f"{path}, {free / 1e9:.0f} GB free"
