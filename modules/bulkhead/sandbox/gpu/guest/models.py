"""The models of GPU, the ways in which MIG can divide them, and the kernels on which each driver builds."""

import re
from typing import NamedTuple


class MigProfile(NamedTuple):
    """A MIG profile."""

    id: int
    name: str
    slices: int
    size: int  # Sizes and starts are in eighths of the GPU's memory.
    starts: tuple[int, ...]  # The driver tries them in this order.
    max_instances: int


class GpuModel(NamedTuple):
    """A model of GPU. Its memory is in MiB."""

    product: str
    architecture: str
    device: int
    memory: int
    watts: int
    capability: str
    # These are the gigabytes in the names of profiles with an eighth, a quarter, half and all of the memory.
    mig: tuple[int, int, int, int] | None = None

    @property
    def remaps_rows(self) -> bool:
        """Return whether the GPU remaps faulty rows of memory. Older GPUs retire pages instead."""
        return self.architecture not in ("Volta", "Turing")

    @property
    def keeps_mig_mode(self) -> bool:
        """Return whether MIG mode survives a reboot. Ampere stores it in its InfoROM, and later GPUs do not."""
        return self.architecture == "Ampere"

    def works_with(self, flavour: str) -> bool:
        return (self.architecture, flavour) not in (("Blackwell", "proprietary"), ("Volta", "open"))

    def profiles(self) -> list[MigProfile]:
        if self.mig is None:
            return []
        eighth, quarter, half, whole = self.mig
        singles = (6, 4, 5, 0, 1, 2, 3)
        return [
            MigProfile(19, f"1g.{eighth}gb", 1, 1, singles, 7),
            MigProfile(20, f"1g.{eighth}gb+me", 1, 1, singles, 1),
            MigProfile(15, f"1g.{quarter}gb", 1, 2, (6, 4, 0, 2), 4),
            MigProfile(14, f"2g.{quarter}gb", 2, 2, (4, 0, 2), 3),
            MigProfile(9, f"3g.{half}gb", 3, 4, (4, 0), 2),
            MigProfile(5, f"4g.{half}gb", 4, 4, (0,), 1),
            MigProfile(0, f"7g.{whole}gb", 7, 8, (0,), 1),
        ]


_MODELS = {
    "V100": GpuModel("Tesla V100-SXM2-16GB", "Volta", 0x1DB1, 16384, 300, "7.0"),
    "T4": GpuModel("Tesla T4", "Turing", 0x1EB8, 15360, 70, "7.5"),
    "A10G": GpuModel("NVIDIA A10G", "Ampere", 0x2237, 23028, 300, "8.6"),
    "A100": GpuModel("NVIDIA A100-SXM4-40GB", "Ampere", 0x20B0, 40960, 400, "8.0", (5, 10, 20, 40)),
    "L4": GpuModel("NVIDIA L4", "Ada Lovelace", 0x27B8, 23034, 72, "8.9"),
    "L40S": GpuModel("NVIDIA L40S", "Ada Lovelace", 0x26B9, 46068, 350, "8.9"),
    "H100": GpuModel("NVIDIA H100 80GB HBM3", "Hopper", 0x2330, 81559, 700, "9.0", (10, 20, 40, 80)),
    "H200": GpuModel("NVIDIA H200", "Hopper", 0x2335, 143771, 700, "9.0", (18, 35, 71, 141)),
    "B200": GpuModel("NVIDIA B200", "Blackwell", 0x2901, 183359, 1000, "10.0", (23, 45, 90, 180)),
}


def named(name: str) -> GpuModel:
    """Return the model that EC2 calls by this name. Any other GPU is an L4 under that name."""
    return _MODELS.get(name) or _MODELS["L4"]._replace(product=f"NVIDIA {name}")


def cuda_version(driver: str) -> str:
    return "12.8" if driver.startswith("570.") else "13.0"


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def build_error(driver: str, kernel: str) -> str | None:
    """Return the compiler's error if this driver does not build on this kernel, or None if it does."""
    if version_key(driver) <= (580, 105, 8) and version_key(kernel) >= (6, 18):
        return "nvidia-uvm/uvm_va_range_device_p2p.c:363:13: error: too many arguments to function 'get_dev_pagemap'"
    return None
