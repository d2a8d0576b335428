"""The cgroup that each host's systemd owns. Cgroups are the only things that outlive the supervisor's namespaces."""

import errno
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from bulkhead.waiting import wait_until

_ROOT = Path("/sys/fs/cgroup")
_REMOVAL_TIMEOUT = 10


def _hierarchies() -> list[Path]:
    """Return the one hierarchy of cgroup v2, or those that systemd uses in the hybrid layout."""
    if (_ROOT / "cgroup.controllers").exists():
        return [_ROOT]
    return [path for path in (_ROOT / "systemd", _ROOT / "unified", _ROOT / "devices") if path.is_dir()]


def has_devices_hierarchy() -> bool:
    """Return whether systemd limits a unit's devices in a hierarchy of their own, and not with BPF."""
    return _ROOT / "devices" in _hierarchies()


def create(name: str) -> list[Path]:
    """Create the cgroup, and return the files to which a process writes its ID to join it."""
    for hierarchy in _hierarchies():
        (hierarchy / name).mkdir(parents=True, exist_ok=True)
    return [hierarchy / name / "cgroup.procs" for hierarchy in _hierarchies()]


def exists(name: str) -> bool:
    return any((hierarchy / name).exists() for hierarchy in _hierarchies())


def init_pid(name: str) -> int | None:
    """Return the process ID of the host's systemd, as this machine numbers it, or None if the host is off."""
    for hierarchy in _hierarchies():
        with suppress(OSError, IndexError):
            return int((hierarchy / name / "payload/init.scope/cgroup.procs").read_text().split()[0])
    return None


def remove(name: str) -> None:
    """Remove the cgroup and all below it. A killed process takes a moment to leave its cgroup, so wait for that."""
    for hierarchy in _hierarchies():
        for cgroup, _, _ in os.walk(hierarchy / name, topdown=False):
            if not wait_until(partial(_remove_if_empty, Path(cgroup)), timeout=_REMOVAL_TIMEOUT, interval=0.02):
                raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), cgroup)


def _remove_if_empty(cgroup: Path) -> bool:
    """Return whether the cgroup is gone."""
    try:
        cgroup.rmdir()
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOENT):
            raise
    return not cgroup.exists()
