"""A host's GPUs: their slices, their device files, and the processes that use them."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from .fencing import Device, overlap
from .programs import run

# These have the GPUs open, and run nobody's work. The kernel keeps 15 characters of a name.
DAEMONS = ("dcgm-exporter", "nv-fabricmanage", "nv-hostengine", "nvidia-device-p", "nvidia-persiste", "nvidia-smi")
# CUDA, NCCL and RDMA need these beside a GPU's own file. None of them gives the use of a GPU by itself.
SHARED_FILES = (
    "nvidiactl",
    "nvidia-uvm",
    "nvidia-uvm-tools",
    "nvidia-modeset",
    "gdrdrv",
    "infiniband/uverbs*",
    "infiniband/rdma_cm",
)
DEV, DRIVER = Path("/dev"), Path("/proc/driver")


class DeviceInfo(NamedTuple):
    """What nvidia-smi shows about a GPU or a MIG slice."""

    uuids: list[str]
    processes: list[str]
    capabilities: list[str]
    """The driver's names for the access to its MIG instances, such as `gpu0/gi1/ci0/access`."""


def discover() -> dict[tuple[int, ...], DeviceInfo]:
    """Return each GPU that nvidia-smi can see, and each of its slices."""
    status, report = run("nvidia-smi", "-q", "-x")
    try:
        gpus = ElementTree.fromstring(report[max(0, report.find("<?xml")) :]).findall("gpu") if status == 0 else []
    except ElementTree.ParseError:
        gpus = []
    listing = run("nvidia-smi", "-L")[1].split("\nGPU ") if any(gpu.findall("*/mig_device") for gpu in gpus) else []
    found: dict[tuple[int, ...], DeviceInfo] = {}
    for gpu in (gpu for gpu in gpus if gpu.findtext("minor_number", "").isdigit()):
        number, uuid = int(gpu.findtext("minor_number", "")), gpu.findtext("uuid", "")
        slices = re.findall(r"UUID: (MIG-[^)]+)", next((block for block in listing if uuid in block), ""))
        working = [
            process
            for process in gpu.findall("processes/process_info")
            if not is_daemon(process.findtext("process_name", ""))
        ]
        found[number,] = DeviceInfo(slices or [uuid], list(map(describe, working)), [])
        for index, (name, part) in enumerate(zip(slices, gpu.findall("*/mig_device"), strict=False)):
            gi, ci = part.findtext("gpu_instance_id"), part.findtext("compute_instance_id")
            within = (process for process in working if process.findtext("gpu_instance_id") == gi)
            capabilities = [f"gpu{number}/gi{gi}/access", f"gpu{number}/gi{gi}/ci{ci}/access"]
            found[number, index] = DeviceInfo([name], list(map(describe, within)), capabilities)
            found[number,].capabilities.extend(capabilities)
    return found


def is_daemon(name: str) -> bool:
    return Path(name).name[:15] in DAEMONS


def describe(process: ElementTree.Element) -> str:
    return f"{Path(process.findtext('process_name', '')).name[:15]} (pid {process.findtext('pid')})"


def processes_holding(pattern: str) -> Iterator[str]:
    """Yield the processes, other than NVIDIA's daemons, that have a matching file open."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(re.fullmatch(pattern, target) for target in open_files(process)):
                name = (process / "comm").read_text(errors="replace").strip()
                yield from [] if is_daemon(name) else [f"{name} (pid {process.name})"]


def open_files(process: Path) -> Iterator[str]:
    for descriptor in (process / "fd").iterdir():
        with suppress(OSError):
            yield str(descriptor.readlink())


def processes_on(devices: Sequence[Device], *, with_vfio: bool = True) -> list[str]:
    """Return the processes that use these devices.

    A GPU that nvidia-smi cannot see may be a virtual machine's, or in use under a broken driver, so /proc is asked.
    """
    known, found = discover(), set()
    vfio = "|vfio/(devices/vfio)?[0-9]+" if with_vfio else ""
    for device in devices:
        if shown := known.get(tuple(device)) or known.get(tuple(device[:1])):
            found.update(shown.processes)
        else:
            found.update(processes_holding(rf"/dev/(nvidia{device[0] if device else '[0-9]+'}{vfio})"))
            found.update(name for place, info in known.items() if overlap(place, device) for name in info.processes)
    return sorted(found)


def device_files(leased: dict[tuple[int, ...], DeviceInfo]) -> list[str]:
    """Return the files that a job on these devices may open, and create those that are missing.

    CUDA would create them with the setuid program nvidia-modprobe, which a job cannot run.
    """
    if not (DEV / "nvidia-uvm").exists():
        run("nvidia-modprobe", "--unified-memory", "--create-nvidia-device-file=0")
    files = {DEV / f"nvidia{device[0]}" for device in leased}
    files.update(capability_file(name) for info in leased.values() for name in info.capabilities)
    files.update(path for pattern in SHARED_FILES for path in DEV.glob(pattern))
    return sorted(map(str, files))


def other_device_files(allowed: Sequence[str]) -> list[str]:
    """Return the files of the GPUs and the slices that a job must not be able to open."""
    files = (str(path) for pattern in ("nvidia[0-9]*", "nvidia-caps/nvidia-cap*") for path in DEV.glob(pattern))
    return [path for path in files if path not in allowed]


def capability_file(name: str) -> Path:
    """Return a MIG capability's device file. See "Device Nodes and Capabilities" in NVIDIA's MIG User Guide."""
    table = DRIVER / "nvidia-caps" / "mig-minors"
    if not (minor := re.search(rf"(?m)^{re.escape(name)} ([0-9]+)$", table.read_text() if table.exists() else "")):
        sys.exit(f"{table} does not list {name}, so a job cannot be given that MIG slice; see `bulkhead fleet list`")
    if not (path := DEV / "nvidia-caps" / f"nvidia-cap{minor[1]}").exists():
        run("nvidia-modprobe", "-f", str(DRIVER / "nvidia" / "capabilities" / name.replace("/", "/mig/", 1)))
    return path
