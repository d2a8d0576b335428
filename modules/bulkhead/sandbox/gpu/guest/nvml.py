"""The stand-in for NVML, the library through which programs talk to the driver, with nvidia-smi's exit statuses."""

from . import kernel
from .host import ProgramError, SimulatedGpu, SimulatedHost

INVALID, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, NO_DRIVER, NO_LIBRARY = 2, 3, 4, 6, 9, 12
GPU_LOST, MISMATCH, IN_USE, NO_RESOURCES = 15, 18, 19, 23


def initialize(host: SimulatedHost) -> None:
    """Fail as NVML does, unless the driver is loaded and has the same version as the library."""
    library = host.installed_library()
    if not library:
        raise ProgramError(
            "NVIDIA-SMI couldn't find libnvidia-ml.so library in your system. Please make sure that the NVIDIA "
            "Display Driver is properly installed and present in your system.",
            NO_LIBRARY,
        )
    kernel.load_on_demand(host)
    if not host.driver:
        raise ProgramError(
            "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. Make sure that the latest "
            "NVIDIA driver is installed and running.\n",
            NO_DRIVER,
        )
    if library != host.driver:
        if host.is_privileged:
            host.log(
                f"NVRM: API mismatch: the client has the version {library}, but",
                f"NVRM: this kernel module has the version {host.driver}.  Please",
                "NVRM: make sure that this kernel module and all NVIDIA driver",
                "NVRM: components have the same version.",
            )
        short = ".".join(library.split(".")[:2])
        raise ProgramError(
            f"Failed to initialize NVML: Driver/library version mismatch\nNVML library version: {short}", MISMATCH
        )


def lost_message(gpu: SimulatedGpu) -> str:
    return f"Unable to determine the device handle for GPU{gpu.number}: {gpu.address.upper()}: Unknown Error"


def select(host: SimulatedHost, wanted: str | None) -> list[SimulatedGpu]:
    """Return the GPUs that `-i` names by index, UUID, serial or bus ID. Without `-i`, return all that work."""
    chosen = host.working_gpus()
    if wanted is not None and chosen:
        names = {
            name.lower(): gpu
            for gpu in host.permitted_gpus
            for name in (str(host.index(gpu)), gpu.uuid, gpu.serial, gpu.address, gpu.bus_id)
        }
        words = wanted.lower().split(",")
        chosen = [names[word] for word in words] if all(word in names for word in words) else []
    if not chosen:
        raise ProgramError("No devices were found", NOT_FOUND)
    for gpu in chosen:
        if host.has_fault("lost-gpu", gpu):
            raise ProgramError(lost_message(gpu), GPU_LOST)
    return chosen


def mig_uuid(gpu: SimulatedGpu, instance: int) -> str:
    return f"MIG-{int(gpu.uuid[4:12], 16) ^ (instance + 1) * 0x01F1F1F1:08x}{gpu.uuid[12:]}"
