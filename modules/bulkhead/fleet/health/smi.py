"""Reading whatever nvidia-smi printed, which may be a report, its own error messages, or both."""

import re
from dataclasses import dataclass

from bulkhead.errors import InputError
from bulkhead.fleet.health import smi_text, smi_xml
from bulkhead.fleet.health.model import HealthProblem, HealthVerdict, device_in, version_in
from bulkhead.fleet.health.report import MAX_GPUS, SmiReport

MAX_SIZE = 16 * 2**20
COLOUR = re.compile(r"(?:\x1b|#033)\[[0-9;?]{0,32}[A-Za-z]")  # rsyslog writes the escape as #033

# The first of these that a line contains gives its code, severity and advice.
_COMPLAINTS = (
    (
        "Driver/library version mismatch",
        "library-mismatch",
        HealthVerdict.FAILED,
        "reboot to load the installed driver",
    ),
    (
        "communicate with the NVIDIA driver",
        "driver-not-loaded",
        HealthVerdict.FAILED,
        "check the module and Secure Boot",
    ),
    ("find libnvidia-ml.so", "smi-failed", HealthVerdict.FAILED, "install the driver's libraries"),
    ("Failed to initialize NVML", "smi-failed", HealthVerdict.FAILED, "check the driver and /dev/nvidia*"),
    ("NVIDIA-SMI has failed", "smi-failed", HealthVerdict.FAILED, "check the driver"),
    ("Unable to determine the device handle", "gpu-lost", HealthVerdict.FAILED, "power-cycle the host"),
    ("Unable to determine the ", "smi-failed", HealthVerdict.FAILED, "see the kernel log"),
    ("No devices were found", "no-gpus", HealthVerdict.FAILED, "see the kernel log"),
    ("No devices found", "no-gpus", HealthVerdict.FAILED, "see the kernel log"),
    ("nvidia-smi: command not found", "smi-missing", HealthVerdict.FAILED, "install the driver"),
    ("nvidia-smi: not found", "smi-missing", HealthVerdict.FAILED, "install the driver"),
    ("command not found: nvidia-smi", "smi-missing", HealthVerdict.FAILED, "install the driver"),
    ("'nvidia-smi' not found", "smi-missing", HealthVerdict.FAILED, "install the driver"),
    ("nvidia-smi: No such file", "smi-missing", HealthVerdict.FAILED, "install the driver"),
    ("infoROM is corrupted", "inforom", HealthVerdict.DEGRADED, "its record of memory errors cannot be trusted"),
)
_ANY_COMPLAINT = re.compile("|".join(re.escape(complaint[0]) for complaint in _COMPLAINTS))
_LISTED = re.compile(r"GPU \d+: .{0,200}?\(UUID: ([\w-]+)\)|MIG ([\w.+-]{1,40}) +Device +\d+:")


@dataclass(frozen=True)
class Output:
    """The report that nvidia-smi printed, if any, and its error messages."""

    report: SmiReport | None
    complaints: tuple[HealthProblem, ...]

    @property
    def driver_version(self) -> str | None:
        header = self.report.header if self.report else {}
        # From the 610 series on, the driver's version is the "KMD version".
        return version_in(f"{header.get('kmd_version', '')} {header.get('driver_version', '')}")


def parse(text: str) -> Output:
    """Parse nvidia-smi's output. Raise `InputError` if the text is not from nvidia-smi, or is too large."""
    if len(text) > MAX_SIZE:
        raise InputError(f"it is larger than {MAX_SIZE >> 20} MiB, which no report of nvidia-smi is")
    text = COLOUR.sub("", text).replace("\N{NO-BREAK SPACE}", " ")
    text = smi_xml.without_process_names(text.replace("\r\n", "\n").replace("\r", "\n"))
    report = None
    if smi_xml.ROOT in text:
        report = smi_xml.parse(text)
    elif smi_text.START.search(text):
        text = smi_text.without_process_names(text)
        report = smi_text.parse(text)
    complaints = _complaints(text)
    if report or any(complaint.severity is HealthVerdict.FAILED for complaint in complaints):
        return Output(report, complaints)
    if not text.strip():
        raise InputError("it is empty; save the output of `nvidia-smi -q -x 2>&1`")
    if "| NVIDIA-SMI " in text:
        raise InputError("it is nvidia-smi's table, which says too little; save the output of `nvidia-smi -q -x`")
    raise InputError(
        "it is not a report of nvidia-smi in UTF-8, or in UTF-16 with a byte-order mark; "
        "save the output of `nvidia-smi -q -x 2>&1`"
    )


def mig_profiles(listing: str) -> dict[str, list[str]]:
    """Return the MIG profiles of each GPU in the output of `nvidia-smi -L`, by the GPU's UUID."""
    layouts: dict[str, list[str]] = {}
    current: list[str] = []
    for uuid, profile in _LISTED.findall(listing):
        if uuid:
            current = layouts[uuid] = []
        else:
            current.append(profile)
    return layouts


def _complaints(text: str) -> tuple[HealthProblem, ...]:
    problems: list[HealthProblem] = []
    position = 0
    while len(problems) < MAX_GPUS and (found := _ANY_COMPLAINT.search(text, position)):
        before = re.split(r"[\n>]", text[max(position, found.start() - 100) : found.start()])[-1]
        after = re.split(r"[\n<]", text[found.start() : found.end() + 200])[0]
        position = found.start() + len(after)
        line = (before + after).strip()
        code, severity, advice = next(complaint[1:] for complaint in _COMPLAINTS if complaint[0] in line)
        summary = f'nvidia-smi says "{line}"; {advice}'
        problems.append(HealthProblem(code, severity, summary, device_in(after.replace("GPU", " "))))
    return tuple(dict.fromkeys(problems))
