"""The driver's files in /dev, and which GPUs and MIG instances they let this process see.

Each file has a number of its own, so that a device cgroup can tell them apart. Linux registers no character driver
from major 512 up, so none of them can lead to hardware: opening one fails with ENXIO where the cgroup allows it, and
with EPERM where it does not.
"""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

_GPU_MAJOR, _UVM_MAJOR, _CAPS_MAJOR = 4000, 4001, 4002
_INSTANCES_IN_A_GPU, _MINORS_IN_AN_INSTANCE, _FIRST_INSTANCE_MINOR = 15, 9, 3


def mig_minors(gpus: int) -> dict[str, int]:
    """Return the minor number of every MIG capability that this many GPUs can have."""
    minors: dict[str, int] = {}
    for gpu in range(gpus):
        for instance in range(_INSTANCES_IN_A_GPU):
            minors |= _capabilities(gpu, instance)
    return minors


def create(root: Path, gpus: int, minors: Iterable[int], *, as_devices: bool) -> None:
    """Create the device files that are missing, as the driver does when it loads. Tests get plain files instead."""
    numbers = {f"nvidia{gpu}": (_GPU_MAJOR, gpu) for gpu in range(gpus)}
    numbers |= {"nvidiactl": (_GPU_MAJOR, 255), "nvidia-uvm": (_UVM_MAJOR, 0), "nvidia-uvm-tools": (_UVM_MAJOR, 1)}
    numbers |= {f"nvidia-caps/nvidia-cap{minor}": (_CAPS_MAJOR, minor) for minor in minors}
    for name, number in numbers.items():
        if not (path := root / "dev" / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            os.mknod(path, stat.S_IFCHR, os.makedev(*number)) if as_devices else path.touch()
            path.chmod(0o666)


def of_gpu(root: Path, gpu: int) -> list[Path]:
    return [root / "dev/nvidiactl", root / f"dev/nvidia{gpu}"]


def of_instance(root: Path, gpu: int, instance: int) -> list[Path]:
    return [root / f"dev/nvidia-caps/nvidia-cap{minor}" for minor in _capabilities(gpu, instance).values()]


def may_open(paths: list[Path]) -> bool:
    """Return whether this process may open all these files.

    `access` asks the device cgroup just as `open` does. A missing file counts, because NVIDIA's programs create it.
    """
    return all(os.access(path, os.R_OK | os.W_OK) or not path.exists() for path in paths)


def _capabilities(gpu: int, instance: int) -> dict[str, int]:
    """Return the minor numbers of the files that give access to a MIG instance and to its compute instance."""
    minor = _FIRST_INSTANCE_MINOR + (gpu * _INSTANCES_IN_A_GPU + instance) * _MINORS_IN_AN_INSTANCE
    return {f"gpu{gpu}/gi{instance}/access": minor, f"gpu{gpu}/gi{instance}/ci0/access": minor + 1}
