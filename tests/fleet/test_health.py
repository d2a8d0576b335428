import io
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bulkhead.fleet.health import kernel_log
from bulkhead.fleet.health.gate import Expected, Sample, Service, disturbances, judge

H100, V100, A100 = ((Path(__file__).parent / "reports" / n).read_text() for n in ("h100.xml", "v100.xml", "a100.txt"))
UUID, DEVICE = "GPU-00000000-1111-2222-3333-444444444444", "PCI:0000:9b:00"
RUNNING = Service(True, "first", 0)
MODULE = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {}  Release Build\nGCC version:  gcc 12.2.0"
HOST = Sample(
    smi=H100,
    smi_status=0,
    listing=f"GPU 0: NVIDIA H100 80GB HBM3 (UUID: {UUID})\n",
    kernel_log="[    4.1] NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.95.05\n",
    module=MODULE.format("580.95.05"),
    fabric_manager="Fabric Manager version is : 580.95.05",
    services={"nvidia-fabricmanager": RUNNING, "nvidia-dcgm": RUNNING},
    boot_id="one",
    pci_gpus=1,
    nvswitches=4,
)
WANTED, ANYTHING = Expected(1, "580.95.05", ()), Expected()


def outcome(sample, expected=ANYTHING):
    health = judge(sample, expected)
    return health.verdict, {problem.code for problem in health.problems}


def host_with(report):
    version = re.search(r"\d{3}\.[\d.]+", report)[0]
    return replace(HOST, smi=report, module=MODULE.format(version), services={}, fabric_manager="", nvswitches=0)


def changed(report, name, value):
    """With another value for the first element or label of that name."""
    return re.sub(rf"(<{name}>|{name} +: )[^<\n]*", rf"\g<1>{value}", report, count=1)


def test_a_healthy_host_with_old_memory_errors_has_only_notes():
    health = judge(HOST, WANTED)
    assert (health.verdict, health.driver_version, health.problems) == ("healthy", "580.95.05", ())
    assert [(gpu.uuid, gpu.device) for gpu in health.gpus] == [(UUID, DEVICE)]
    assert {note.code for note in health.notes} == {"ecc-history", "remapped-rows"}


FAULTS = [
    (H100, "dram_uncorrectable", "1", "failed", "ecc-uncorrectable"),
    (H100, "sram_uncorrectable_secded", "1", "failed", "ecc-uncorrectable"),
    (H100, "sram_threshold_exceeded", "Yes", "failed", "ecc-sram"),
    (H100, "unrepairable_memory", "Yes", "failed", "memory-unrepairable"),
    (H100, "channel_repair_pending", "Yes", "degraded", "repair-pending"),
    (H100, "remapped_row_pending", "Yes", "degraded", "remap-pending"),
    (H100, "remapped_row_failure", "Yes", "failed", "remap-failed"),
    (H100, "gpu_recovery_action", "Drain and Reset", "failed", "reset-needed"),
    (H100, "clocks_event_reason_hw_thermal_slowdown", "Active", "degraded", "slowdown"),
    (H100, "pending_mig", "Enabled", "degraded", "mig-pending"),
    (H100, "pending_ecc", "Disabled", "degraded", "ecc-pending"),
    (H100, "state", "In Progress", "failed", "fabric-state"),
    (H100, "status", "Timeout", "failed", "fabric-state"),
    (H100, "summary", "Unhealthy", "failed", "fabric-health"),
    (H100, "bandwidth", "Degraded", "degraded", "fabric-health"),
    (H100, "fan_speed", "GPU is lost", "failed", "gpu-lost"),
    (H100, "fan_speed", "[GPU requires reset]", "failed", "reset-needed"),
    (H100, "fan_speed", "Unknown Error", "unknown", "unreadable"),
    (H100, "dram_uncorrectable", "Insufficient Permissions", "unknown", "unreadable"),
    (H100, "remapped_row_failure", "Perhaps", "unknown", "unreadable"),
    (V100, "total", "1", "failed", "ecc-uncorrectable"),
    (V100, "device_memory", "1", "failed", "ecc-uncorrectable"),
    (V100, "retired_count", "59", "failed", "retired-pages"),
    (V100, "pending_retirement", "Yes", "degraded", "retirement-pending"),
    (V100, "clocks_throttle_reason_hw_slowdown", "Active", "degraded", "slowdown"),
    (V100, "gpu_temp", "87 C", "degraded", "temperature"),
    (A100, "SRAM Uncorrectable SEC-DED", "1", "failed", "ecc-uncorrectable"),
    (A100, "SRAM Threshold Exceeded", "Yes", "failed", "ecc-sram"),
    (A100, "Reset Required", "Yes", "failed", "reset-needed"),
    (A100, "HW Power Brake Slowdown", "Active", "degraded", "slowdown"),
    (A100, "Double Bit ECC", "60", "failed", "retired-pages"),
    (A100, "Pending Page Blacklist", "Yes", "degraded", "retirement-pending"),
    (A100, "Remapping Failure Occurred", "Yes", "failed", "remap-failed"),
    (A100, "Pending", "Disabled", "degraded", "mig-pending"),
    (A100, "State", "Not Started", "failed", "fabric-state"),
]


@pytest.mark.parametrize(("report", "name", "value", "verdict", "code"), FAULTS, ids=[f[1] for f in FAULTS])
def test_one_value_makes_the_difference(report, name, value, verdict, code):
    assert outcome(host_with(report)) == ("healthy", set())
    assert outcome(host_with(changed(report, name, "N/A"))) == ("healthy", set())
    health = judge(host_with(changed(report, name, value)), ANYTHING)
    assert (health.verdict, [problem.code for problem in health.problems]) == (verdict, [code])
    assert health.gpus[0].problems == health.problems


@pytest.mark.parametrize(
    ("changes", "verdict", "code"),
    [
        ({"pci_gpus": 2}, "failed", "gpu-count"),
        ({"smi": "", "smi_status": None}, "failed", "smi-hung"),
        ({"smi": "", "smi_status": 127}, "failed", "smi-missing"),
        ({"smi_status": 255}, "failed", "smi-failed"),
        ({"smi": "Failed to initialize NVML: Driver/library version mismatch"}, "failed", "library-mismatch"),
        ({"smi": H100 + "WARNING: infoROM is corrupted at gpu 0000:9B:00.0", "smi_status": 14}, "degraded", "inforom"),
        ({"smi": "hello"}, "unknown", "unreadable"),
        ({"module": ""}, "unknown", "unreadable"),
        ({"kernel_log": None}, "unknown", "kernel-log"),
        ({"fabric_manager": "Fabric Manager version is : 580.105.08"}, "failed", "fabric-manager"),
        ({"fabric_manager": ""}, "unknown", "fabric-manager"),
        ({"services": {}}, "failed", "fabric-manager"),
        ({"services": {"nvidia-fabricmanager": Service(False, "", 0)}}, "failed", "service-inactive"),
    ],
)
def test_faults_of_the_host(changes, verdict, code):
    assert outcome(replace(HOST, **changes), WANTED) == (verdict, {code})


def test_what_is_expected():
    assert outcome(HOST, Expected(gpus=8)) == ("failed", {"gpu-count"})
    assert outcome(HOST, Expected(driver_version="580.82.07")) == ("failed", {"driver-version"})
    assert outcome(replace(host_with(H100), module=MODULE.format("580.82.07"))) == ("failed", {"library-mismatch"})
    bare = replace(host_with(H100), smi="", smi_status=127, pci_gpus=0)
    assert (outcome(bare, Expected(gpus=0))[0], outcome(bare)[0]) == ("healthy", "failed")


def test_the_newest_drivers_name_their_version_otherwise():
    assert judge(replace(HOST, smi=H100.replace("driver_version", "kmd_version")), WANTED).verdict == "healthy"


@pytest.mark.parametrize(
    ("listed", "wanted", "verdict"),
    [
        (["4g.40gb", "3g.40gb"], ("3g.40gb", "4g.40gb"), "healthy"),
        (["3g.40gb", "3g.40gb"], ("3g.40gb", "4g.40gb"), "failed"),
        ([], ("3g.40gb", "4g.40gb"), "failed"),
        (["3g.40gb", "3g.40gb"], (), "failed"),
        (None, ("3g.40gb", "4g.40gb"), "unknown"),
        (None, ("7g.80gb",), "failed"),
    ],
)
def test_mig_layouts(listed, wanted, verdict):
    devices = "".join(f"  MIG {profile}     Device  {n}: (UUID: MIG-{n})\n" for n, profile in enumerate(listed or ()))
    sample = replace(host_with(A100), listing="" if listed is None else HOST.listing + devices)
    assert judge(sample, Expected(mig_profiles=wanted)).verdict == verdict
    assert judge(HOST, Expected(mig_profiles=wanted)).verdict == ("failed" if wanted else "healthy")


@pytest.mark.parametrize("name", ["a & b <c>\x01", "No devices were found", "GPU is lost"])
def test_a_process_name_cannot_fail_a_host(name):
    assert outcome(replace(HOST, smi=H100.replace("python", name))) == ("healthy", set())
    process = f"Processes\n        Process ID : 1\n            Name    : {name}"
    assert outcome(host_with(re.sub("Processes.*", process, A100))) == ("healthy", set())


@pytest.mark.parametrize(("report", "last"), [(H100, "</nvidia_smi_log>"), (A100, "Processes")], ids=["xml", "text"])
def test_a_report_cut_anywhere_is_not_healthy(report, last):
    for end in range(0, report.index(last) + 5, 3):
        assert judge(replace(host_with(report), smi=report[:end]), ANYTHING).verdict == "unknown", report[:end]


@given(st.sampled_from([H100, A100]), st.integers(0, 2000), st.integers(0, 50), st.text())
def test_the_gate_never_raises(report, at, dropped, noise):
    judge(replace(HOST, smi=report[:at] + noise + report[at + dropped :], kernel_log=f"NVRM: Xid {noise}"), WANTED)


@pytest.mark.parametrize(
    "form",
    [
        "[ 12.345678] NVRM: Xid (PCI:0000:9b:00): {}, pid=7, name=python, details",
        "[Sun Feb 23 16:24:18 2025] NVRM: Xid (PCI:0000:9b:00): {}, pid='<unknown>', name=<unknown>",
        "2025-02-23T16:24:18+00:00 gpu-1 kernel: NVRM: Xid (PCI:0000:9b:00 GPU-I:05 GPU-CI:00): {}, details",
        "Feb 23 16:24:18 gpu-1 kernel: [12.3] NVRM: Xid (0000:9B:00): {}, Ch 00000001",
        "NVRM: Xid (009b:00): {}, 0001 00000000",
        "\x1b[32m[ 12.3] \x1b[0m\x1b[33mNVRM: \x1b[0m\x1b[01;31m\x1b[KXid\x1b[m\x1b[K (PCI:0000:9b:00): {}, details",
        '{{"MESSAGE":"NVRM: Xid (PCI:0000:9b:00): {}, details"}}',
    ],
)
@pytest.mark.parametrize(("code", "verdict"), [(31, "healthy"), (94, "degraded"), (79, "failed"), (999, "unknown")])
def test_xids(form, code, verdict):
    health = judge(replace(HOST, kernel_log=form.format(code)), WANTED)
    assert health.verdict == health.gpus[0].verdict == verdict
    assert [(xid.code, xid.device, xid.uuid) for xid in health.xids] == [(code, DEVICE, UUID)]


XID, SXID = "NVRM: Xid (PCI:0000:9b:00): ", "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): "


@pytest.mark.parametrize(
    ("log", "verdict", "events"),
    [
        (XID + "154, GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)", "failed", 1),
        (XID + "154, GPU recovery action changed from 0x1 (Drain P2P) to 0x0 (None)", "healthy", 1),
        (XID + "149, NETIR_LINK_EVT Fatal XC0 i0 Link 08", "failed", 1),
        (XID + "145, RLW_RXPIPE Nonfatal XC0 i0 Link 08", "degraded", 1),
        (XID + "13, pid=1, name=fatal", "healthy", 1),
        (XID + "11", "unknown", 0),
        (XID + "11\n", "healthy", 1),
        (f"{SXID}20034, Fatal, Link 3 LTSSM Fault Up\n{SXID}20034, Severity 1 Engine instance 03", "failed", 1),
        (f"{SXID}12028, Non-fatal, Link 3 egress error\n{SXID}12028, Data {{0x0, 0x1}}", "degraded", 1),
        (SXID + "22013, Non-fatal, Link 3 Minion Link DLREQ interrupt", "healthy", 1),
        (SXID + "29999, something new", "unknown", 1),
        ("r8169 0000:02:00.0 eth0: RTL8168h/8111h, XID 541, IRQ 130", "healthy", 0),
        ("dmesg: read kernel buffer failed: Operation not permitted", "unknown", 0),
    ],
)
def test_other_events(log, verdict, events):
    health = judge(replace(HOST, kernel_log=log), WANTED)
    assert (health.verdict, len(health.xids)) == (verdict, events)


@pytest.mark.parametrize(
    "log",
    [
        "Feb 23 16:24:18 gpu-1 kernel: NVRM: GPU 0000:9b:00.0: GPU has fallen off the bus.",
        "NVRM: GPU at 0000:9b:00.0 has fallen off the bus.",
        "NVRM: The NVIDIA GPU 0000:9b:00.0\nNVRM: (PCI ID: 10de:2330) installed in this system has\n"
        "NVRM: fallen off the bus and is not responding to commands.",
        "NVRM: GPU 0000:9b:00.0: RmInitAdapter failed! (0x62:0x40:2015)",
    ],
)
def test_a_lost_gpu_is_named(log):
    assert judge(replace(HOST, kernel_log=log), WANTED).gpus[0].verdict == "failed"


def test_a_storm_of_harmless_xids_does_not_hide_a_fatal_one(monkeypatch):
    monkeypatch.setattr(kernel_log, "MAX_LISTED", 3)
    health = judge(replace(HOST, kernel_log=f"{XID}13, x\n" * 50 + f"{XID}48, x"), WANTED)
    assert [xid.code for xid in health.xids] == [13, 13, 13, 48]
    assert any("(50 times)" in note.summary for note in health.notes)


def test_an_event_anywhere_in_an_endless_line_is_found_once():
    for padding in range(2**16 - 450, 2**16 + 5, 3):
        log = kernel_log.KernelLog(io.StringIO("." * padding + f"{XID}119, x" + "." * 70_000))
        assert ([xid.code for xid in log.xids], len(log.problems)) == ([119], 1), padding


@pytest.mark.parametrize(
    ("dcgm", "boot", "codes"),
    [
        (RUNNING, "one", []),
        (Service(False, "first", 0), "one", ["service-died"]),
        (None, "one", ["service-died"]),
        (Service(True, "second", 0), "one", ["service-restarted"]),
        (Service(True, "first", 1), "one", ["service-restarted"]),
        (Service(True, "second", 0), "two", ["rebooted"]),
    ],
)
def test_disturbances(dcgm, boot, codes):
    services = {"nvidia-fabricmanager": RUNNING} | ({"nvidia-dcgm": dcgm} if dcgm else {})
    assert [problem.code for problem in disturbances(HOST, replace(HOST, services=services, boot_id=boot))] == codes
