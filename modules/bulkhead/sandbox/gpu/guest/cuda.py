"""The program behind `cuInit`. The stand-in libcuda runs this, and returns its exit status as the CUresult."""

import time

from .host import ProgramError, SimulatedHost

NOT_INITIALIZED, NO_DEVICE = 3, 100


def main(host: SimulatedHost, arguments: list[str]) -> None:
    apply_faults(host)
    usable = [gpu for gpu in host.working_gpus() if gpu.number not in host.boot["mig"] or host.instances(gpu)]
    if not usable or host.installed_library() != host.driver:
        raise ProgramError("", NO_DEVICE)


def apply_faults(host: SimulatedHost) -> None:
    """Hang or fail if the host has one of CUDA's faults, which leave nvidia-smi and the kernel log clean."""
    while host.active_faults("cuda-hangs"):
        time.sleep(1)
        host = SimulatedHost()
    if host.active_faults("cuda-fails"):
        raise ProgramError("CUDA error: initialization error", NOT_INITIALIZED)
