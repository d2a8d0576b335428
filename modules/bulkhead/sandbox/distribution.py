"""The program that holds the sandbox's images: the CNCF's Distribution, as Debian and Ubuntu package it."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from bulkhead import folders, processes
from bulkhead.errors import BulkheadError

PACKAGE = "docker-registry"
_UNPACK = 'cd "$1" && apt-get download "$2" && dpkg-deb --extract ./*.deb root'


def _cached() -> Path:
    return folders.cache() / "programs" / PACKAGE


def find() -> str | None:
    """Return the path of the program, on PATH or in the cache, or None if it has not been fetched."""
    return shutil.which(PACKAGE) or (str(_cached()) if _cached().exists() else None)


def fetch(notice: Callable[[str], None]) -> None:
    """Unpack the program into the cache, unless it is there.

    Installing the package would need root, and would start a registry that listens on every address.
    """
    if find():
        return
    _cached().parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{_cached()}.lock"), tempfile.TemporaryDirectory(dir=_cached().parent) as draft:
        if not find():
            notice(f"Fetching {PACKAGE} with apt")
            if (done := processes.run(["sh", "-c", _UNPACK, "sh", draft, PACKAGE], environment=os.environ)).returncode:
                fix = f"run `apt-get update`, or put Distribution's `registry` on PATH as {PACKAGE}"
                raise BulkheadError(f"could not fetch {PACKAGE} ({processes.last_error_line(done)}); {fix}")
            Path(draft, "root/usr/bin", PACKAGE).rename(_cached())
