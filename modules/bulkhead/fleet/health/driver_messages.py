"""What the NVIDIA driver's kernel messages, other than Xids, say about the host.

The core driver (`NVRM`), the UVM, NVLink and NVSwitch modules, and the kernel when it names one of their devices, log
little but errors. A line of theirs that is not listed here is unknown, unless it tells of a success. The modules for
displays, storage and RDMA also narrate, so a line of theirs is unknown only if it reads like an error.

The wording follows NVIDIA's open kernel modules and public bug reports. The severities are model-labelled.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bulkhead.fleet.health.model import HealthVerdict

MAX_LENGTH = 400
LOAD_BEGINS = re.compile(r"nvidia-nvlink: Nvlink Core is being initialized")
LOAD_FAILS = re.compile(r"No NVIDIA devices probed|None of the NVIDIA|^nvidia(?:_uvm)?: (?:disagrees|Unknown symbol)")
LOAD_SUCCEEDS = re.compile(r"NVRM: loading NVIDIA")
_REJECTED = r": (?:disagrees about version|Unknown symbol|Unknown rela|version magic|exports duplicate)"


@dataclass(frozen=True)
class Meaning:
    """The problem that a kind of message stands for."""

    code: str
    severity: HealthVerdict
    summary: str
    ends_with_reload: bool = False
    """Whether the message is about one load of the driver, and so says nothing of a later one."""


UNRECOGNISED = Meaning("driver-error", HealthVerdict.UNKNOWN, "the driver logged an error that Bulkhead does not know")
STACK_TRACE = Meaning("driver-error", HealthVerdict.UNKNOWN, "the kernel logged a stack trace through the driver")
IOMMU_FAULT = Meaning(
    "iommu", HealthVerdict.FAILED, "the IOMMU blocked the GPU's access to memory; check the IOMMU's mode and PCIe ACS"
)
_PCIE_UNCORRECTABLE = Meaning("pcie", HealthVerdict.FAILED, "the GPU's PCIe link had an uncorrectable error")
_PCIE_ERRORS = Meaning("pcie", HealthVerdict.DEGRADED, "the GPU's PCIe link had errors")


def _not_loaded(module: str) -> Meaning:
    return Meaning(
        "driver-not-loaded", HealthVerdict.DEGRADED, f"the module {module} did not load", ends_with_reload=True
    )


# CUDA works without these modules. Each has the line with which it says that it has loaded.
_OPTIONAL_MODULES = {
    "nvidia_modeset": r"^nvidia-modeset: Loading NVIDIA",
    "nvidia_drm": r"^nvidia-drm\] .*Loading driver",
    "nvidia_fs": r"^nvidia_fs: registered correctly",
}

# The first pattern that fits a message gives its meaning.
_FAULTS = {
    r"fallen off the bus|NV_ERR_GPU_IS_LOST|GPU is lost|GPU lost from the bus|device inaccessible": Meaning(
        "gpu-lost", HealthVerdict.FAILED, "the GPU fell off the bus; power-cycle the host"
    ),
    r"global fatal error|requiring os reboot|[Rr]eboot [Rr]equired": Meaning(
        "reset-needed", HealthVerdict.FAILED, "the driver has failed for every GPU; reboot the host"
    ),
    r"NV_ERR_RESET_REQUIRED|\bstatus=0x0*62\b|needs? to be reset|[Rr]eset [Rr]equired|for reset\b"
    r"|WPR2 already up|requires (?:a )?reset": Meaning(
        "reset-needed", HealthVerdict.FAILED, "the driver says that a GPU must be reset; reset it or reboot the host"
    ),
    r"RmInitAdapter(?: failed|: Cannot)|rm_init_adapter failed|Cannot initialize GSP": Meaning(
        "gpu-init", HealthVerdict.FAILED, "the driver could not start the GPU"
    ),
    r"Failed to update Rx Detect Link mask|postRxDetLinkMask failed|(?i:nvlink.*(?:train|discover).*fail)": Meaning(
        "nvlink", HealthVerdict.FAILED, "the driver could not discover or train the NVLinks; reboot the host"
    ),
    r"_kgspLogXid119|GSP Timeout|GSP-CrashCat Report|GSP RM heartbeat timed out|rpcRecvPoll timedout": Meaning(
        "gsp", HealthVerdict.FAILED, "the GPU's firmware crashed or stopped answering; reset the GPU or reboot the host"
    ),
    r"NV_ERR_ECC_ERROR|(?i:uncorrectable ECC|double.bit (?:ECC )?error)": Meaning(
        "ecc-uncorrectable", HealthVerdict.FAILED, "the driver met an uncorrectable ECC error; reset the GPU"
    ),
    r"^nvidia-nvswitch.*(?:Failed to (?:initialize|enable|map|request)|Failed during|unrecoverable|a storm"
    r"|probe .*failed)": Meaning("nvswitch", HealthVerdict.FAILED, "an NVSwitch did not start, or has stopped working"),
    r"probe (?:of \S+|with driver nvidia) failed|probe routine (?:failed|was not called)|No NVIDIA devices probed"
    r"|None of the NVIDIA|I/O region assigned to your NVIDIA device is invalid|BAR\d is \d+M @|is already bound to"
    r"|request_mem_region failed|^NVRM.*not supported by |Failed to re-allocate BAR": Meaning(
        "gpu-probe",
        HealthVerdict.FAILED,
        "the driver could not take a GPU; the kernel log says why",
        ends_with_reload=True,
    ),
    rf"^nvidia(?:_uvm)?{_REJECTED}|No NVIDIA (?:GPU|PCI dev)": Meaning(
        "driver-not-loaded", HealthVerdict.FAILED, "a module of the driver did not load", ends_with_reload=True
    ),
    **{f"^{module}{_REJECTED}": _not_loaded(module) for module in _OPTIONAL_MODULES},
    f"^nvidia_vgpu_vfio{_REJECTED}": _not_loaded("nvidia_vgpu_vfio"),
    r"(?i:refused|unable|can't)(?: to)? change power state(?:, currently in D3| from D3\w* to D0)": Meaning(
        "gpu-power", HealthVerdict.FAILED, "the GPU did not wake from a low-power state; power-cycle the host"
    ),
    r"^nvidia\S* \S+ (?:AMD-Vi: )?Event logged": IOMMU_FAULT,
    r"^\[<[^>]*>\] \w+ \[nvidia": Meaning(
        "gpu-interrupt", HealthVerdict.FAILED, "the kernel gave up on the driver's interrupt; reboot the host"
    ),
    r"severity=Uncorrect": _PCIE_UNCORRECTABLE,
    r"severity=Correct|error status/mask=|^nvidia\S* \S+ (?:AER: )?(?:\[ ?\d+\] \w|aer_\w+[:=])": _PCIE_ERRORS,
    r"API mismatch|^nvidia-nvswitch: Version mismatch": Meaning(
        "client-mismatch",
        HealthVerdict.DEGRADED,
        "a program used another driver version's libraries",
        ends_with_reload=True,
    ),
    rf"^nvidia[-_]peermem(?:.*ERROR|{_REJECTED})": Meaning(
        "peermem", HealthVerdict.DEGRADED, "nvidia-peermem reports errors, so GPUDirect RDMA may not work"
    ),
    r"NV_ERR_NO_MEMORY": Meaning("driver-memory", HealthVerdict.DEGRADED, "the driver could not allocate memory"),
}
_FAULT_PATTERNS = [(re.compile(pattern), meaning) for pattern, meaning in _FAULTS.items()]

# These are logged on hosts that work.
_NORMAL = (
    r"^NVRM: ?$",
    r"^NVRM: (?:loading NVIDIA|Applied patches:|Patch #\d|Persistence mode is deprecated)",
    r"^NVRM: GPU at \S+ GPU-\S+$",
    r"^NVRM: (?:GPU ?\S* )?GPU Board Serial Number",
    r"Hypervisor stack|PCIe bus value picked from byte 3",
    r"Unrecognized AMD processor|Chipset not recognized|has not been qualified on this platform",
    r"Chipset Setup Function Error|Unable to get PCI port handles|can't derive routing for PCI INT",
    r"LTR is disabled in the hierarchy|GPS ACPI DSM called before|PlatformRequestHandler failed to get",
    r"BAR resize resource not supported|PAT configuration unsupported",
    r"module verification failed: signature|unknown parameter '",
    r"Cannot find any crtc|Failed to grab modeset ownership|Unable to read EDID",
    r"not currently configured to drive a VGA console|^nvidia-fs: ?warning: error retrieving numa node",
    r": (?:loading out-of-tree module|module license|module uses symbols|no symbol version for )",
    r"^nvidia-uvm: (?:Loaded|Unloaded) the UVM driver",
    r"^nvidia-nvlink: (?:Nvlink Core is being initialized|Unregistered (?:the )?Nvlink Core)",
    r"^nvidia-nvlink: nvlink driver (?:open|close)$",
    r"^nvidia-nvswitch\d*: (?:Probing device|using (?:MSI|PCI pin)|open \(major|removing device|Major:)",
    # The kernel's own, as it sets up a device.
    r"^\S+ \S+ (?:(?:en|dis)abling (?:device|bus mastering)|Enabling HDA controller|vgaarb: |PCI INT [A-D])",
    r"^\S+ \S+ (?:(?:Adding to|Removing from) iommu group|(?:DMAR: )?Using (?:iommu|\d+-bit DMA))",
    r"^\S+ \S+ (?:firmware: direct-loading|Loaded FW:|power state changed by ACPI|PME# )",
    r"^\S+ \S+ (?:irq \d+ for|setting latency timer|[\d.]+ Gb/s available PCIe|(?:saving|restoring) config space)",
    r"^\S+ \S+ (?:resetting$|reset done$|fb\d: |(?:BAR \d|ROM)(?: \[[^]]*\])?: (?:releasing|assigned))",
)
# These are the later lines of messages whose first line is in `_FAULTS`, and the first of one whose last line is.
_CONTINUATIONS = (
    r"^NVRM: (?:The NVIDIA GPU \S+|\(PCI ID: \S+\) installed in this system)",
    r"^NVRM: (?:(?:but )?this kernel module has|(?:the )?version \d|make sure that|that this kernel module|components)",
    r"^NVRM: (?:module and all NVIDIA|have the same version|sure that this|NVIDIA driver components|has the version)",
    r"^NVRM: (?:This can occur when|obtained ownership|Try unloading|reconfigure your kernel|driver\(s\)\)|again\.)",
    r"^NVRM: (?:nouveau, rivafb|was loaded and obtained)",
    r"^NVRM: (?:on the primary VGA|requires the use of a text-mode|drivers including, but|corruption and stability)",
)
_SILENT = re.compile("|".join((*_NORMAL, *_CONTINUATIONS)))
_ERROR_WORDS = re.compile(
    r"error|fail|fatal|\bfault|timed? ?out|unable|cannot|can't|could not|couldn't|assert|mismatch|invalid|corrupt"
    r"|stale|blacklisted|unrecoverable|not (?:ready|respond|accessible)|inaccessible|\bhung\b|\bBUG\b|\blost\b"
    r"|refused|denied|giving up|\bstuck\b|\babort",
    re.IGNORECASE,
)
_TERSE_SOURCE = re.compile(r"NVRM|nvidia[-_](?:uvm|nvlink|nvswitch\d*):|nvidia\S* [0-9a-f:.]{12,16}: (?!\[drm\])")
_SUCCESS = re.compile(r"(?<!not )\b(?:successfully|succeeded)\W*$")
_SOURCE = re.compile(
    r"NVRM(?::| \w+:)"
    r"|(?<![\w/.-])nvidia(?:(?:[-_](?:uvm|nvlink|nvswitch\d*|modeset|drm|peermem|fs|vgpu[-_]vfio))?"
    r"(?: [0-9a-f]{4,8}:[0-9a-f:.]{7})?:|-drm\]|-peermem )"
)
# `caller` names the function that mapped the legacy VGA range, which many hosts log at each boot.
_FRAME = re.compile(r"(?<!\? )(?<!caller )(?<![\w.])[\w.]{1,100}\+0x[0-9a-f]+/0x[0-9a-f]+ \[nvidia\w*[\] ]")
# The kernel lists an interrupt's handlers only when it gives up on them, as after `irq 16: nobody cared`.
_HANDLER = re.compile(r"\[<[^>]{1,20}>\] \w{1,100} \[nvidia\w*[\] ]")
_BUG = re.compile(r"kernel BUG at \S{0,200}nvidia\S{0,200}")
# In syslog, as in `systemd-udevd[412]: nvidia: Process failed`.
_BY_A_PROGRAM = re.compile(r"\[[1-9]\d*\]: (?:[^[]* )?$")
_ADDRESS = r"(?:(?P<domain>[0-9a-f]{4,8}):)?(?:0x)?(?P<bus>[0-9a-f]{2}):(?:0x)?(?P<slot>[0-9a-f]{2})\.0\b"
# An IOMMU or a PCIe port reports these of any device, and gives only its address.
_BUS_FAULTS = [
    (re.compile(rf"pci {_ADDRESS}: (?:AMD-Vi: )?Event logged"), IOMMU_FAULT),
    (re.compile(rf"(?:Request device \[|Event logged \[\w+ device=|smmu.{{0,80}} client: ){_ADDRESS}"), IOMMU_FAULT),
    (re.compile(rf"Uncorrect\w+ \([\w-]+\) error (?:message )?received(?::| from) {_ADDRESS}"), _PCIE_UNCORRECTABLE),
    (re.compile(rf"Correct\w+ error (?:message )?received(?::| from) {_ADDRESS}"), _PCIE_ERRORS),
]
_END_IN_JSON = re.compile(r'\\n|" ?[,}]')
_XID = re.compile(r"\S+ ?S?Xid\b")


def messages(line: str) -> Iterator[str]:
    """Yield each message of the driver in a line, from the module's name on, except for Xids."""
    starts = [found.start() for found in _SOURCE.finditer(line)]
    for start, end in zip(starts, [*starts[1:], len(line)], strict=False):
        message = _END_IN_JSON.split(line[start : min(end, start + MAX_LENGTH)])[0].strip()
        by_a_program = not message.startswith("NVRM") and _BY_A_PROGRAM.search(line, max(0, start - 100), start)
        if not (_XID.match(message) or by_a_program):
            yield message
    if frame := _FRAME.search(line) or _HANDLER.search(line) or _BUG.search(line):
        yield frame[0]


def bus_fault(line: str) -> tuple[str, Meaning] | None:
    """Return the device that a line blames, and for what. The address is spelled as in an Xid, if it has a domain."""
    for pattern, fault in _BUS_FAULTS:
        if found := pattern.search(line):
            domain = f"PCI:{int(found['domain'], 16):04x}" if found["domain"] else ""
            return f"{domain}:{found['bus']}:{found['slot']}", fault
    return None


def ended_by(message: str) -> Meaning | None:
    """If a message says that an optional module has loaded, return what its failure to load had meant."""
    return next((_not_loaded(name) for name, loaded in _OPTIONAL_MODULES.items() if re.match(loaded, message)), None)


def meaning(message: str) -> Meaning | None:
    """Return what a message means, or None if it is no sign of trouble."""
    if known := next((meaning for pattern, meaning in _FAULT_PATTERNS if pattern.search(message)), None):
        return known
    if _FRAME.match(message):
        return STACK_TRACE
    if _SILENT.search(message):
        return None
    suspect = _TERSE_SOURCE.match(message) and not _SUCCESS.search(message)
    return UNRECOGNISED if suspect or _ERROR_WORDS.search(message) else None
