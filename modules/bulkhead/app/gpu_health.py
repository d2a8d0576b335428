"""Run the rollout's health checks on output that someone has saved from a GPU host."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from bulkhead.errors import InputError
from bulkhead.fleet.health import saved
from bulkhead.fleet.health.model import Expected, Health, version_in

_MIG_PROFILE = re.compile(r"(\d+c\.)?\d+g\.\d+gb([+-][a-z.]+)?")


@dataclass(frozen=True)
class GpuHealthResult(Health):
    """A host's health. If `expected_gpus` is None, the verdict is only about the GPUs that nvidia-smi lists."""

    expected_gpus: int | None = None


def check_gpu_health(
    smi: str | PathLike[str],
    *,
    dmesg: str | PathLike[str] | None = None,
    listing: str | PathLike[str] | None = None,
    gpus: int | None = None,
    driver: str | None = None,
    mig: str | Sequence[str] | None = None,
) -> GpuHealthResult:
    """Judge a host by files that hold the output of `nvidia-smi -q -x`, of `dmesg` and of `nvidia-smi -L`.

    Without the kernel log, the best verdict is "unknown". `gpus`, `driver` and `mig` say what the host should have:
    `mig` is each GPU's profiles, such as "3g.40gb,3g.40gb", or "off". The path "-" is standard input.
    """
    if gpus is not None and (not isinstance(gpus, int) or gpus < 1):
        raise InputError(f"gpus is {gpus!r}; give a whole number of at least 1")
    if driver is not None and version_in(str(driver)) != driver:
        raise InputError(f"{driver!r} is not a driver version; give all of it, such as 580.95.05")
    expected = Expected(gpus, driver, None if mig is None else _mig_profiles(mig))
    health = saved.judge(Path(smi), Path(dmesg) if dmesg else None, Path(listing) if listing else None, expected)
    return GpuHealthResult(**vars(health), expected_gpus=gpus)


def _mig_profiles(layout: str | Sequence[str]) -> tuple[str, ...]:
    text = layout if isinstance(layout, str) else ",".join(layout) or "off"
    if text.lower() == "off":
        return ()
    profiles = tuple(profile.strip() for profile in text.lower().split(","))
    if not all(map(_MIG_PROFILE.fullmatch, profiles)):
        raise InputError(f"{text!r} is not a MIG layout; give profiles such as 3g.40gb,3g.40gb, or off")
    return profiles
