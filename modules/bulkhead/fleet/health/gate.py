"""The rollout's health gate, which judges one sample of a live host and compares two samples."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bulkhead.errors import InputError
from bulkhead.fleet.health import checks, smi
from bulkhead.fleet.health.kernel_log import KernelLog
from bulkhead.fleet.health.model import Expected, GpuHealth, Health, HealthProblem, HealthVerdict, Xid, version_in

__all__ = [
    "Expected",
    "GpuHealth",
    "Health",
    "HealthProblem",
    "HealthVerdict",
    "Sample",
    "Service",
    "Xid",
    "disturbances",
    "judge",
]

_FABRIC_MANAGER = "nvidia-fabricmanager"
_CUDA_ERROR_NO_DEVICE = 100
_NO_OUTPUT = smi.Output(None, ())


@dataclass(frozen=True)
class Service:
    """The state of a systemd service. Its invocation ID changes whenever it starts."""

    active: bool
    invocation: str
    restarts: int


@dataclass(frozen=True)
class Sample:
    """What the rollout's agent reads on a host at one moment."""

    smi: str  # stdout and stderr of `nvidia-smi -q -x`
    smi_status: int | None  # 127 if it is not installed, None if it hung
    listing: str  # `nvidia-smi -L`
    kernel_log: str | None  # None if it could not be read
    module: str  # /proc/driver/nvidia/version
    fabric_manager: str  # `nv-fabricmanager --version`
    services: Mapping[str, Service]  # the enabled ones, without ".service"
    boot_id: str
    pci_gpus: int
    nvswitches: int
    cuda: int | str = 0  # the result of cuInit, or why there is none
    harmless_messages: Sequence[str] = ()  # the host's nvidia_driver_harmless_messages


def judge(sample: Sample, expected: Expected) -> Health:
    """Judge one sample. This never raises: whatever cannot be read makes the verdict unknown."""
    if expected.gpus == 0 == sample.pci_gpus:
        return checks.assess(_NO_OUTPUT, "", None, expected, _services(sample))
    output, problems = _output(sample)
    loaded = version_in(sample.module.partition("\n")[0])
    problems += [*_module(loaded, output), *_bus(sample, output), *_services(sample)]
    problems += [*_fabric_manager(sample, loaded or output.driver_version), *_cuda(sample, output)]
    log = None if sample.kernel_log is None else KernelLog(io.StringIO(sample.kernel_log), sample.harmless_messages)
    if log is None:
        problems.append(
            HealthProblem("kernel-log", HealthVerdict.UNKNOWN, "the kernel log could not be read, so Xids are unknown")
        )
    health = checks.assess(output, sample.listing, log, expected, problems)
    return replace(health, driver_version=health.driver_version or loaded)


def disturbances(first: Sample, later: Sample) -> list[HealthProblem]:
    """Return the reboots and the restarts of services between two samples, each of which may look healthy."""
    if first.boot_id != later.boot_id:
        return [HealthProblem("rebooted", HealthVerdict.FAILED, "the host rebooted during the soak")]
    problems = []
    for name, before in sorted(first.services.items()):
        after = later.services.get(name)
        if not before.active:
            continue
        if after is None or not after.active:
            problems.append(HealthProblem("service-died", HealthVerdict.FAILED, f"{name} stopped during the soak"))
        elif after.invocation != before.invocation or after.restarts > before.restarts:
            problems.append(
                HealthProblem("service-restarted", HealthVerdict.FAILED, f"{name} restarted during the soak")
            )
    return problems


def _output(sample: Sample) -> tuple[smi.Output, list[HealthProblem]]:
    if sample.smi_status is None:
        return _NO_OUTPUT, [HealthProblem("smi-hung", HealthVerdict.FAILED, "nvidia-smi did not answer in time")]
    if sample.smi_status == 127:
        return _NO_OUTPUT, [HealthProblem("smi-missing", HealthVerdict.FAILED, "nvidia-smi is not installed")]
    output, problems = _NO_OUTPUT, []
    try:
        output = smi.parse(sample.smi)
    except InputError:
        first_line = sample.smi.strip().partition("\n")[0][:200]
        problems.append(
            HealthProblem(
                "unreadable", HealthVerdict.UNKNOWN, f'nvidia-smi gave no report that can be read: "{first_line}"'
            )
        )
    if sample.smi_status and not output.complaints:
        problems.append(
            HealthProblem("smi-failed", HealthVerdict.FAILED, f"nvidia-smi exited with status {sample.smi_status}")
        )
    return output, problems


def _module(loaded: str | None, output: smi.Output) -> Iterator[HealthProblem]:
    reported = output.driver_version
    if loaded and reported and loaded != reported:
        summary = f"the loaded module is {loaded} and the library {reported}; reboot to load the installed driver"
        yield HealthProblem("library-mismatch", HealthVerdict.FAILED, summary)
    elif output.report and not (loaded and reported):
        yield HealthProblem(
            "unreadable", HealthVerdict.UNKNOWN, f"the {'library' if loaded else 'module'}'s version is not known"
        )


def _bus(sample: Sample, output: smi.Output) -> Iterator[HealthProblem]:
    if output.report and not output.report.damage and (seen := len(output.report.cards)) != sample.pci_gpus:
        summary = f"the driver's GPU count is {seen}, and the PCI bus has {sample.pci_gpus}"
        yield HealthProblem("gpu-count", HealthVerdict.FAILED, summary)


def _cuda(sample: Sample, output: smi.Output) -> Iterator[HealthProblem]:
    cards = output.report.cards if output.report else []
    unpartitioned = all(card.values.get("mig_mode/current_mig") == "Enabled" and not card.mig_devices for card in cards)
    if sample.cuda == 0 or (sample.cuda == _CUDA_ERROR_NO_DEVICE and cards and unpartitioned):
        return
    cause = f"cuInit returned error {sample.cuda}" if isinstance(sample.cuda, int) else sample.cuda
    yield HealthProblem("cuda", HealthVerdict.FAILED, f"CUDA does not start: {cause}")


def _services(sample: Sample) -> Iterator[HealthProblem]:
    for name, service in sorted(sample.services.items()):
        if not service.active:
            yield HealthProblem(
                "service-inactive", HealthVerdict.FAILED, f"{name} is not running; see `journalctl -u {name}`"
            )


def _fabric_manager(sample: Sample, driver: str | None) -> Iterator[HealthProblem]:
    version = version_in(sample.fabric_manager)
    # From the B200 on, the switches are not on the PCI bus, and only the enabled service tells of them.
    if _FABRIC_MANAGER not in sample.services:
        if not sample.nvswitches:
            return
        state = "enabled" if sample.fabric_manager.strip() else "installed"
        yield HealthProblem(
            "fabric-manager", HealthVerdict.FAILED, f"the host has NVSwitches, and Fabric Manager is not {state}"
        )
    elif not version:
        yield HealthProblem("fabric-manager", HealthVerdict.UNKNOWN, "Fabric Manager's version is not known")
    if version and driver and version != driver:
        yield HealthProblem(
            "fabric-manager", HealthVerdict.FAILED, f"Fabric Manager is {version} and the driver {driver}"
        )
