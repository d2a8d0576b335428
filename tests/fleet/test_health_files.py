import gzip
import json
import lzma
import subprocess
from pathlib import Path

import pytest

from bulkhead.errors import InputError
from bulkhead.fleet.health import saved, smi
from bulkhead.fleet.health.model import Expected

REPORTS = Path(__file__).parent / "reports"
XML, TEXT = (REPORTS / "h100.xml").read_text(), (REPORTS / "a100.txt").read_text()
QUIET = "[1.0] usb 1-1: new device\n"
LOG = "[1.0] usb 1-1: new device\n[2.0] NVRM: Xid (PCI:0000:9b:00): 119, pid=1, name=python, Timeout\n"


@pytest.fixture
def judge(tmp_path):
    def run(report, log=QUIET, **expected):
        for name, content in (("smi", report), ("log", log or "")):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return saved.judge(tmp_path / "smi", None if log is None else tmp_path / "log", None, Expected(**expected))

    return run


SAVED_AS = {
    "plain": str.encode,
    "marked": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "marked-big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "terminal": lambda text: f"\x1b[32mme@gpu-1\x1b[0m:~$ run <it>\nwarning: a & b\n{text}me@gpu-1:~$ ".encode(),
    "invalid-bytes": lambda text: b"\xc3\x28\xff\n" + text.encode().replace(b"python", b"\xe9\xff"),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("report", [XML, TEXT], ids=["xml", "text"])
def test_however_the_files_were_saved(judge, report, save):
    assert judge(save(report), save(LOG.replace("119", "13")), gpus=1).verdict == "healthy"
    health = judge(save(report), save(LOG))
    assert (health.verdict, health.gpus[0].problems[0].summary[:7]) == ("failed", "Xid 119")


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 580.1", "library-mismatch"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "driver-not-loaded"),
        ("Failed to initialize NVML: Unknown Error", "smi-failed"),
        ("No devices were found", "no-gpus"),
        ("bash: nvidia-smi: command not found", "smi-missing"),
    ],
)
def test_an_error_in_place_of_a_report_fails(judge, message, code):
    health = judge(message)
    assert (health.verdict, [problem.code for problem in health.problems]) == ("failed", [code])


@pytest.mark.parametrize("gpu", ["GPU0000:3B:00.0", "GPU 0000:3B:00.0", "GPU2: 0000:3B:00.0"])
def test_a_lost_gpu_beside_a_good_one(judge, gpu):
    health = judge(XML.replace("</gpu>", f"</gpu>\nUnable to determine the device handle for {gpu}: Unknown Error"))
    assert [(problem.code, problem.device) for problem in health.problems] == [("gpu-lost", "PCI:0000:3b:00")]
    assert health.gpus[0].verdict == "healthy"


def test_a_report_of_one_gpu_does_not_vouch_for_the_others(judge):
    narrowed = XML.replace("<attached_gpus>1", "<attached_gpus>4")
    assert [judge(narrowed, gpus=count).verdict for count in (None, 4, 8)] == ["healthy", "unknown", "failed"]


def test_a_text_report_of_some_sections_is_read(judge):
    narrowed = TEXT[: TEXT.index("    Product Name")] + TEXT[TEXT.index("    ECC Errors") : TEXT.index("    Fabric")]
    assert judge(narrowed).verdict == "healthy"
    assert judge(narrowed.replace(": No", ": Yes")).verdict == "failed"


def test_a_fault_before_the_cut_still_fails(judge):
    cut = XML[: XML.index("<fabric>")]
    assert judge(cut).verdict == "unknown"
    assert judge(cut.replace("failure>No", "failure>Yes")).verdict == "failed"


REFUSED = {
    "it is empty": lambda: "\n",
    "not a report": lambda: bytes(range(256)),
    "UTF-16 with a byte-order mark": lambda: XML.encode("utf-16-le"),
    "table": lambda: "| NVIDIA-SMI 580.95.05   Driver Version: 580.95.05 |",
    "more than one report": lambda: XML * 2,
    "save one run": lambda: TEXT * 2,
    "nested more than": lambda: "<nvidia_smi_log>" + "<a>" * 100_000,
    "entries": lambda: TEXT + "\n" * 250_001,
    "more than 256 GPUs": lambda: "<nvidia_smi_log>" + "<gpu/>" * 257,
    "larger than 16 MiB": lambda: gzip.compress(b" " * (smi.MAX_SIZE + 1), 1),
    "entities": lambda: '<!DOCTYPE a [<!ENTITY b "c">]><nvidia_smi_log>&b;</nvidia_smi_log>',
    "gzip data is damaged": lambda: gzip.compress(XML.encode())[:-30],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_refused(judge, message):
    with pytest.raises(InputError, match=f"/smi: .*{message}"):
        judge(REFUSED[message]())


@pytest.mark.parametrize("log", [lzma.compress(LOG.encode()), XML], ids=["xz", "xml"])
def test_a_log_that_cannot_be_searched_does_not_pass(judge, log):
    with pytest.raises(InputError, match="/log: it is"):
        judge(XML, log)


@pytest.mark.parametrize(
    "log",
    [
        None,
        "",
        " \r\n",
        "sudo: a password is required\n",
        "[sudo] password for ada: \nSorry, try again.\nsudo: 3 incorrect password attempts\n",
        "ssh: connect to host gpu-1 port 22: Connection timed out\n",
        "ssh: Could not resolve hostname nvidia: Name or service not known\n",
        "ada@gpu-1: Permission denied (publickey).\n",
        "ada@gpu-1:~$ dmesg | grep NVRM\nada@gpu-1:~$ ",
        "-- No entries --\n",
        "Feb 23 16:24:18 gpu-1 systemd[1]: Started cron.service.\n",
        "[2025-02-23 16:24:18] step 1, loss 0.3\n",
        QUIET + "client_loop: send disconnect: Broken pipe\n",
        pytest.param(TEXT, id="the report again"),
        pytest.param(bytes(range(256)), id="binary"),
    ],
)
def test_without_a_kernel_log_no_host_is_healthy(judge, log):
    health = judge(XML, log, gpus=1)
    assert (health.verdict, {problem.code for problem in health.problems}) == ("unknown", {"kernel-log"})
    assert judge(XML.replace("failure>No", "failure>Yes"), log).verdict == "failed"


@pytest.mark.parametrize(
    "log",
    [
        "[    0.123456] Memory: 16G available",
        "\x1b[32m[    0.123456] \x1b[0mMemory: 16G available",
        "<6>[    0.123456] Memory: 16G available",
        "[Sun Feb  2 16:24:18 2025] Memory: 16G available",
        "[Feb23 16:24] Memory: 16G available",
        "2025-02-23T16:24:18,000001+00:00 Memory: 16G available",
        "6,339,5140900,-;Memory: 16G available",
        "Feb 23 16:24:18 gpu-1 kernel: Memory: 16G available",
        '{"_TRANSPORT":"kernel","MESSAGE":"Memory: 16G available"}',
        "Linux version 6.8.0-1021-aws (buildd@lcy02)",
        "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  580.95.05",
        f"sudo: unable to resolve host gpu-1\n{QUIET}Connection to gpu-1 closed.",
    ],
)
def test_a_quiet_kernel_log_in_any_form_is_healthy(judge, log):
    assert judge(XML, log).verdict == "healthy"


def test_a_gpu_that_only_the_kernel_saw_is_missed_without_a_count(judge):
    found = "[0.5] pci 0000:{}:00.0: [10de:{}] type 00 class {} PCIe Endpoint\n".format
    one = found("9b", "2330", "0x030200") + found("05", "22a3", "0x068000")
    two = one + found("9c", "2330", "0x030200")
    assert [judge(XML, log).verdict for log in (one, two)] == ["healthy", "failed"]
    assert judge(XML, two, gpus=1).verdict == "healthy"
    assert "gpu-count" in [problem.code for problem in judge(XML).notes]


def test_the_command_prints_json_and_reads_a_pipe(user):
    command = [user.python.with_name("bulkhead"), "gpu-health", "--smi", REPORTS / "h100.xml", "--dmesg", "-", "--json"]
    done = subprocess.run(command, input=gzip.compress(LOG.encode()), capture_output=True, env=user.environment)
    result = json.loads(done.stdout)
    assert (done.returncode, result["verdict"], result["driver_version"]) == (1, "failed", "580.95.05")
    [gpu], [xid] = result["gpus"], result["xids"]
    assert (gpu["name"], gpu["problems"][0]["code"]) == ("NVIDIA H100 80GB HBM3", "xid")
    assert (xid["code"], xid["device"], xid["uuid"]) == (119, "PCI:0000:9b:00", gpu["uuid"])


def test_the_command_checks_what_is_expected_and_prints_safely(user):
    (user.cwd / "smi").write_text(TEXT.replace("SXM4", "\x07"))
    devices = "".join(f"  MIG 3g.40gb     Device  {n}: (UUID: MIG-{n})\n" for n in range(2))
    (user.cwd / "list").write_text(f"GPU 0: A100 (UUID: GPU-00000000-1111-2222-3333-444444444444)\n{devices}")
    (user.cwd / "log").write_text(QUIET)
    files = ("--smi", "smi", "--dmesg", "log", "--listing", "list")
    options = ("gpu-health", *files, "--gpus", 1, "--driver", "550.90.07", "--mig")
    said = user.run(*options, "3g.40gb,3g.40gb").stdout
    assert said.startswith("healthy: 1 GPU, driver 550.90.07")
    assert r"A100-\x07-80GB" in said
    assert "not a MIG layout" in user.run(*options, "half", status=2).stderr
