"""The driver's messages that are no Xids. The labels are model-labelled."""

import io
import json

import pytest

from bulkhead.fleet.health import kernel_log
from bulkhead.fleet.health.model import worst
from support import kernel_logs

BEGINS = "nvidia-nvlink: Nvlink Core is being initialized, major device number 237"
LOADED = "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.95.05  Release Build"
XID = "NVRM: Xid (PCI:0000:9b:00): "
FORMS = {
    "dmesg": "[   12.345678] {}".format,
    "syslog": "Feb 23 16:24:18 gpu-1 kernel: {}".format,
    "json": lambda text: json.dumps({"MESSAGE": text, "_TRANSPORT": "kernel", "NOTE": "no error"}),
}
NORMAL = [
    "nvidia: loading out-of-tree module taints kernel.",
    "nvidia: module verification failed: signature and/or required key missing - tainting kernel",
    BEGINS,
    "nvidia 0000:9b:00.0: enabling device (0000 -> 0002)",
    "nvidia 0000:9b:00.0: can't derive routing for PCI INT A",
    "NVRM: something new has completed successfully",
    "nvidia-nvswitch: Probing device 0000:05:00.0, Vendor Id = 0x10de, Device Id = 0x22a3, Class = 0x68000",
    "nvidia-nvswitch0: using MSI",
    LOADED,
    "nvidia-modeset: Loading NVIDIA UNIX Open Kernel Mode Setting Driver for x86_64  580.95.05",
    "[drm] [nvidia-drm] [GPU ID 0x00009b00] Loading driver",
    "nvidia 0000:9b:00.0: [drm] Cannot find any crtc or sizes",
    "nvidia_uvm: module uses symbols nvUvmInterfaceDisableAccessCntr from proprietary module nvidia, inheriting taint.",
    "nvidia-uvm: Loaded the UVM driver, major device number 510.",
    "NVRM: Persistence mode is deprecated and will be removed in a future release.",
    "NVRM: GPU at PCI:0000:9b:00: GPU-00000000-1111-2222-3333-444444444444",
    "NVRM: GPU Board Serial Number: 1650000000000",
    f"{XID}31, pid=7, name=python, MMU Fault: ENGINE GRAPHICS faulted",
    "systemd-udevd[412]: nvidia: Process '/bin/mknod -Z -m 666 /dev/nvidiactl c 195 255' failed with exit code 1.",
    "Modules linked in: nvidia_uvm(OE) nvidia(OE) ext4",
    "mlx5_core 0000:0c:00.0: probe failed with error -5",
    " ? os_alloc_mem+0xce/0xe0 [nvidia]",
    *kernel_logs.HARMLESS,
]
FAULTS = {
    "NVRM: knvlinkDiscoverPostRxDetLinks_GH100: Getting peer3's postRxDetLinkMask failed!": ("failed", "nvlink"),
    "NVRM: nvCheckOkFailedNoLog: Check failed: Reset required [NV_ERR_RESET_REQUIRED]": ("failed", "reset-needed"),
    "NVRM: GPU2 _kgspBootGspRm: (the GPU is likely in a bad state and may need to be reset)": (
        "failed",
        "reset-needed",
    ),
    "NVRM: nvGpuOpsReportFatalError: uvm encountered global fatal error 0x60": ("failed", "reset-needed"),
    "NVRM: nvCheckOkFailedNoLog: Check failed: GPU lost from the bus [NV_ERR_GPU_IS_LOST]": ("failed", "gpu-lost"),
    "NVRM: GPU 0000:9b:00.0: rm_init_adapter failed, device minor number 0": ("failed", "gpu-init"),
    "NVRM: The NVIDIA probe routine was not called for 1 device(s).": ("failed", "gpu-probe"),
    "nvidia 0000:9c:00.0: probe with driver nvidia failed with error -1": ("failed", "gpu-probe"),
    "nvidia_uvm: Unknown symbol nvUvmInterfaceGetGpuInfo (err -2)": ("failed", "driver-not-loaded"),
    "nvidia-nvswitch2: Failed to initialize device : -19": ("failed", "nvswitch"),
    "nvidia 0000:9b:00.0: PCIe Bus Error: severity=Uncorrectable (Fatal), type=Transaction Layer": ("failed", "pcie"),
    "nvidia 0000:9b:00.0: PCIe Bus Error: severity=Correctable, type=Physical Layer": ("degraded", "pcie"),
    "nvidia-peermem nv_get_p2p_free_callback:127 ERROR detected invalid context": ("degraded", "peermem"),
    "NVRM: API mismatch: the client has the version 570.1, but": ("degraded", "client-mismatch"),
    "NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY]": ("degraded", "driver-memory"),
    "NVRM: kfooBar_GB300: Something that no release has said yet": ("unknown", "driver-error"),
    "NVRM: the link has not succeeded": ("unknown", "driver-error"),
    "NVRM nvAssertFailedNoLog: Assertion failed: 0 @ osapi.c:1688": ("unknown", "driver-error"),
    "nvidia-uvm: uvm_channel.c:1334 write_ctrl_gpfifo[pid:510] Assert failed": ("unknown", "driver-error"),
    "nvidia-modeset: ERROR: GPU:0: Idling display engine timed out": ("unknown", "driver-error"),
    "[drm:nv_drm_load [nvidia_drm]] *ERROR* [nvidia-drm] [GPU ID 0x1] Failed to allocate": ("unknown", "driver-error"),
    "RIP: 0010:_nv012345rm+0x37/0x4b0 [nvidia]": ("unknown", "driver-error"),
    f"{XID}45, pid=7, name=python, Ch 00000008 caused by previous Xid 79": ("failed", "xid"),
    f"{XID}45, pid=7, name=python, Ch 00000008 caused by previous Xid 999": ("unknown", "xid"),
}


def read(*lines):
    return kernel_log.KernelLog(io.StringIO("".join(f"{line}\n" for line in lines)))


def outcome(*lines):
    problems = [problem for problem in read(*lines).problems if problem.severity != "healthy"]
    return worst(problem.severity for problem in problems), *sorted({problem.code for problem in problems})


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_normal_boot_is_healthy_and_one_more_message_makes_the_difference(form):
    boot = list(map(form, NORMAL))
    assert outcome(*boot) == ("healthy",)
    assert {message: outcome(*boot, form(message)) for message in FAULTS} == FAULTS


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_faults_that_the_kernel_reports_of_the_driver_and_its_devices(form):
    found = {text: outcome(*map(form, [*NORMAL, *text.splitlines()])) for text in kernel_logs.FAULTS}
    assert found == kernel_logs.FAULTS


def test_an_optional_module_that_loads_later_is_no_problem():
    rejected, loaded = "nvidia_fs: Unknown symbol nvidia_p2p_get_pages (err -2)", "nvidia_fs: registered correctly"
    assert outcome(rejected, loaded) == ("healthy",)
    assert outcome(loaded, rejected) == ("degraded", "driver-not-loaded")


def test_a_fault_on_the_bus_counts_for_a_gpu_that_only_the_report_names():
    log = read("[ 9.1] DMAR: [DMA Read] Request device [0000:43:00.0] fault addr 0x1000")
    assert log.problems == log.problems_with(["PCI:0001:43:00"]) == []
    assert [problem.device for problem in log.problems_with(["PCI:0000:43:00"])] == ["PCI:0000:43:00"]


def test_an_xid_is_as_bad_as_its_cause():
    follows = f"{XID}45, pid=7, name=python, Ch 00000008 caused by previous Xid ".__add__
    assert outcome(follows("31")) == ("healthy",)
    assert outcome(follows("145")) == ("failed", "xid")
    assert outcome(f"{XID}145, RLW_RXPIPE Nonfatal XC0 i0 Link 08", follows("145")) == ("degraded", "xid")


def test_only_a_later_load_clears_a_failed_one():
    partly = [BEGINS, "nvidia: probe of 0000:9c:00.0 failed with error -1", LOADED]
    assert outcome(*partly) == outcome(*partly, *partly) == ("failed", "gpu-probe")
    assert read(*partly).problems[0].device == "PCI:0000:9c:00"
    assert outcome(*partly, BEGINS, LOADED) == ("healthy",)
    held_by_nouveau = [
        "NVRM: The NVIDIA probe routine was not called for 8 device(s).",
        "NVRM: This can occur when another driver was loaded and ",
        "NVRM: obtained ownership of the NVIDIA device(s).",
        "NVRM: No NVIDIA devices probed.",
    ]
    assert outcome(*held_by_nouveau) == outcome(*held_by_nouveau, BEGINS) == ("failed", "gpu-probe")
    assert outcome(*held_by_nouveau, BEGINS, LOADED) == ("healthy",)
    assert outcome(f"{XID}79, x", "NVRM: foo: bar failed", BEGINS, LOADED) == ("failed", "driver-error", "xid")


def test_a_flood_of_unknown_errors_is_quoted_in_part_and_hides_nothing():
    flood = [f"NVRM: {'x' * (1 + n % 50)}: call {n} failed" for n in range(500)]
    problems = read(*flood, f"{XID}79, x").problems
    assert len(problems) == kernel_log.MAX_QUOTED + 2
    assert problems[0].summary.endswith('"NVRM: x: call 0 failed" (10 times)')
    assert problems[-1].severity == "failed"


def test_a_host_can_excuse_an_unknown_message_and_no_known_fault():
    def codes(message, harmless):
        log = kernel_log.KernelLog(io.StringIO(f"[ 9.1] NVRM: {message}\n"), harmless)
        return [problem.code for problem in log.problems]

    assert codes("platform quirk 0x17 applied", ["", "other"]) == ["driver-error"]
    assert codes("platform quirk 0x17 applied", ["platform quirk"]) == []
    assert codes("GPU 0000:3b:00.0: GPU has fallen off the bus.", ["NVRM"]) == ["gpu-lost"]
