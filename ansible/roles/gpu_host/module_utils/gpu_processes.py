"""Find the processes that use a host's GPUs. This needs only Python 3.8's standard library, and root."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

_QUERY_SECONDS, _MOST_NAMED = 20, 5
_GPU, _PASSED_THROUGH = r"/dev/nvidia\d", r"/dev/vfio/(devices/vfio)?\d"  # nvidia-smi cannot see into a guest.
_DISPLAY_SERVERS = re.compile(r"(^|/)(Xorg|Xwayland|gnome-shell)$")
# These keep the device files open without computing. The kernel cuts a process's name to 15 characters.
_GPU_MONITORS = re.compile(
    r"nvidia-(persiste|smi|device-p|imex|gridd|powerd)|nv-(fabricmanage|hostengine)|dcgm-exporter|gpu-feature-dis"
)


def gpu_processes(proc: Path = Path("/proc")) -> "list[str]":
    """Return "name (pid N)" for each. When nvidia-smi cannot say, as after a driver's upgrade, ask the kernel."""
    listed = _listed_processes()
    found = _holders(proc, _PASSED_THROUGH if listed is not None else f"{_GPU}|{_PASSED_THROUGH}")
    found.update(listed or {})
    return [f"{name} (pid {pid})" for pid, name in sorted(found.items()) if not _DISPLAY_SERVERS.search(name)]


def _listed_processes() -> "dict[int, str] | None":
    """Return the processes in nvidia-smi's full report. Its query for compute processes omits those that render."""
    query = ["nvidia-smi", "-q", "-x"]
    try:
        child = subprocess.Popen(query, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except OSError:
        return None
    try:
        output = child.communicate(timeout=_QUERY_SECONDS)[0].decode(errors="replace")
    except subprocess.TimeoutExpired:
        child.kill()  # It is not waited for, as it may be stuck in the driver.
        return None
    with suppress(ElementTree.ParseError, ValueError):
        if not child.returncode:
            listed = ElementTree.fromstring(output).iter("process_info")
            return {int(entry.findtext("pid", "")): entry.findtext("process_name", "") for entry in listed}
    return None


def refusal(step: str) -> "str | None":
    """Return why a step, in words such as "changing the driver", may not be taken, if a GPU is in use."""
    if not (processes := gpu_processes()):
        return None
    more = f" and {len(processes) - _MOST_NAMED} more" if processes[_MOST_NAMED:] else ""
    return (
        f"The GPUs are in use by {', '.join(processes[:_MOST_NAMED])}{more}, and {step} would interrupt that work. "
        "Drain the host first, or go ahead with `-e gpu_host_interrupt_jobs=true`."
    )


def _holders(proc: Path, devices: str) -> "dict[int, str]":
    found = {}
    for process in proc.glob("[0-9]*"):
        with suppress(OSError):  # The process may have ended.
            name = (process / "comm").read_text(errors="replace").strip()
            if not _GPU_MONITORS.match(name) and any(_is_open_on(file, devices) for file in (process / "fd").iterdir()):
                found[int(process.name)] = name
    return found


def _is_open_on(descriptor: Path, devices: str) -> bool:
    try:
        return bool(re.match(devices, os.readlink(descriptor)))  # noqa: PTH115 (it needs 3.9)
    except OSError:
        return False
