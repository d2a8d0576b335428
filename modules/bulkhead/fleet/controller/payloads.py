# SPDX-License-Identifier: GPL-3.0-or-later
"""The parts of AnsiballZ, the self-contained script in which Ansible sends a module to a host.

Every such script carries its own copy of Ansible's libraries. Taken apart, each file need be sent only once.
"""

import ast
import base64
import hashlib
import io
import marshal
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from bulkhead import folders
from bulkhead.files import write_atomically

_CALL = b'\nif __name__ == "__main__":\n    _ansiballz_main(\n'
# A module that imports this may start again under another Python, which needs the archive on disk.
_RESPAWN = "ansible/module_utils/common/respawn.py"

_sources: dict[str, bytes] = {}


@dataclass(frozen=True)
class Module:
    """A module with its arguments."""

    name: str
    profile: str
    """The name of Ansible's JSON dialect for the arguments and the result."""
    arguments: str
    files: Mapping[str, str]
    """The digest of each source file that it needs, by its path."""


def unpack(script: bytes) -> Module | None:
    """Return the module in an AnsiballZ script, or None if the script has to be run as it is."""
    _, found, call = script.rpartition(_CALL)
    if not found:
        return None
    given = dict(line.removesuffix(",").split("=", 1) for line in call.decode().split("\n") if "=" in line)
    files = _files(given["zip_data"])
    if given["extensions"] != "{}" or given["rlimit_nofile"] != "0" or _RESPAWN in files:
        return None
    name, profile, arguments = (ast.literal_eval(given[key]) for key in ("module_fqn", "profile", "params"))
    return Module(name, profile, arguments, files)


def module_name(script: bytes) -> str:
    """Return the name of the module in an AnsiballZ script, or an empty text for anything else."""
    found = re.search(rb"(?m)^module_fqn='([\w.]+)',$", script.rpartition(_CALL)[2])
    return found[1].decode() if found else ""


def source(digest: str) -> bytes:
    return _sources.get(digest) or _path(digest).read_bytes()


@cache
def bytecode(path: str, digest: str) -> bytes:
    """Return a file as this Python compiles it. Compiling is most of what a host spends on a module."""
    compiled = _path(f"{digest}.{MAGIC_NUMBER.hex()}")
    if not compiled.exists():
        write_atomically(compiled, marshal.dumps(compile(source(digest), path, "exec", dont_inherit=True)))
    return compiled.read_bytes()


def keep(files: Mapping[str, str]) -> None:
    """Write these source files to the cache, where a later process can read them by their digests."""
    for digest in files.values():
        if not _path(digest).exists():
            write_atomically(_path(digest), _sources[digest])


def are_kept(files: Mapping[str, str]) -> bool:
    return all(_path(digest).exists() for digest in files.values())


@cache
def _files(quoted_archive: str) -> dict[str, str]:
    files = {}
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(quoted_archive.strip("'")))) as archive:
        for path in archive.namelist():
            content = archive.read(path) + b"\n"
            files[path] = hashlib.sha256(path.encode() + b"\0" + content).hexdigest()
            _sources[files[path]] = content
    return files


@cache
def _path(name: str) -> Path:
    return _folder() / name


@cache
def _folder() -> Path:
    return folders.cache() / "ansible" / "code"
