"""Judging a host from the output of nvidia-smi and dmesg that someone saved to files."""

import gzip
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from bulkhead.errors import InputError
from bulkhead.files import open_text
from bulkhead.fleet.health import checks, smi
from bulkhead.fleet.health.kernel_log import KernelLog
from bulkhead.fleet.health.model import Expected, Health, HealthProblem, HealthVerdict

STDIN = Path("-")
_SAVE_THE_LOG = "save all that `sudo dmesg` prints"

# No Xid would be found in these, and the host would pass.
_PACKED = {
    b"\xfd7zXZ": "xz",
    b"BZh9": "bzip2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
    b"\x1f\x8b": "gzip within gzip",
    b"LPKSHHRH": "systemd's binary journal",
}


def judge(report: Path, log: Path | None, listing: Path | None, expected: Expected) -> Health:
    """Judge a host by its saved `nvidia-smi -q -x` report, its kernel log and its `nvidia-smi -L` listing."""
    if [report, log, listing].count(STDIN) > 1:
        raise InputError("only one file can be -, which is standard input")
    with _opened(report) as stream:
        text = stream.read(smi.MAX_SIZE + 1)
        output = smi.parse(text)
    if listing:
        with _opened(listing) as stream:
            text = stream.read(smi.MAX_SIZE)
    events = None
    if log is not None:
        with _opened(log, refuse_xml=True) as stream:
            events = KernelLog(stream)
    problems = [*_unread(events), *_uncounted(output, events, expected)]
    return checks.assess(output, text, events, expected, problems)


def _unread(log: KernelLog | None) -> Iterator[HealthProblem]:
    """Report a kernel log that is missing or is none. Most faults of the driver show only there."""
    if log is None:
        yield HealthProblem(
            "kernel-log", HealthVerdict.UNKNOWN, f"no kernel log was given; {_SAVE_THE_LOG}, and give it as --dmesg"
        )
    elif not log.first_line:
        yield HealthProblem("kernel-log", HealthVerdict.UNKNOWN, f"the kernel log is empty; {_SAVE_THE_LOG}")
    elif not log.from_kernel:
        summary = f'the --dmesg file is no kernel log, and begins "{log.first_line}"; {_SAVE_THE_LOG}'
        yield HealthProblem("kernel-log", HealthVerdict.UNKNOWN, summary)


def _uncounted(output: smi.Output, log: KernelLog | None, expected: Expected) -> Iterator[HealthProblem]:
    """Compare the driver's GPUs with the kernel's PCI devices, which without --gpus is the only count."""
    if expected.gpus is not None or not output.report:
        return
    stated = output.report.header.get("attached_gpus", "")
    attached = max(len(output.report.cards), int(stated) if stated.isdecimal() else 0)
    on_bus = len(log.gpus_on_bus) if log else 0
    if on_bus > attached:
        summary = f"the kernel found {on_bus} GPUs at boot, and the driver has {attached}"
        yield HealthProblem(
            "gpu-count", HealthVerdict.FAILED, f"{summary}; if the rest are not the driver's, give --gpus"
        )
    else:
        yield HealthProblem(
            "gpu-count", HealthVerdict.HEALTHY, "the verdict is for the listed GPUs; --gpus finds one that is missing"
        )


@contextmanager
def _opened(path: Path, *, refuse_xml: bool = False) -> Iterator[TextIO]:
    """Open a file as text without seeking, so that pipes work. Any error while it is open gets the file's name."""
    name = "standard input" if path == STDIN else str(path)
    try:
        with ExitStack() as stack:
            if path == STDIN and (sys.stdin is None or sys.stdin.isatty()):
                raise InputError("nothing is piped in")
            raw = stack.enter_context(os.fdopen(0, "rb", closefd=False) if path == STDIN else path.open("rb"))
            unpacked = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            start = unpacked.peek(8)
            if packing := next((kind for mark, kind in _PACKED.items() if start.startswith(mark)), None):
                raise InputError(f"it is {packing}; give plain text or gzip, or pipe the text in as -")
            if refuse_xml and start.startswith(b"<?xml"):
                raise InputError("it is XML; --dmesg takes the output of `dmesg` or `journalctl -k`")
            yield stack.enter_context(open_text(unpacked, errors="replace"))
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{name}: its gzip data is damaged or incomplete; copy it again") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
