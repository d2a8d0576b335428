"""Finding the NVIDIA driver's events in a kernel log of any size, as dmesg, journalctl or syslog prints it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import TextIO

from bulkhead.fleet.health import catalog, driver_messages
from bulkhead.fleet.health.model import HealthProblem, HealthVerdict, Xid, device_in, worst
from bulkhead.fleet.health.smi import COLOUR

MAX_LISTED = 10_000
MAX_KINDS = 1_000
MAX_QUOTED = 10
_PIECE, _MESSAGE = 2**16, driver_messages.MAX_LENGTH

# Something must follow the code: a log cut in the middle of 119 does not report the harmless 11.
_EVENT = re.compile(
    r"(?:NVRM: ?(?=S?Xid\b)|\b(?=SXid ?[(:]|Xid \(PCI:))(S?Xid)(?: ?\(([^)]{0,60})\))?(?::? ?([0-9]{1,6})(?=\W))?"
)
_SPACES = re.compile(r"\s+")
_NAMED = re.compile(r"NVRM: GPU at (\S{5,30}) (GPU-[0-9a-f-]{36})")
_SXID_DETAIL = re.compile(r", (Severity \d|Data \{)")
_UNREAD = re.compile(
    r"dmesg: .{0,40}(failed|not permitted|not found|denied)|No journal files were|not seeing messages from"
)
_CUT_OFF = re.compile(r"client_loop: |Connection to \S+ closed by remote|Timeout, server |Read from remote host ")
_KERNEL_LINE = re.compile(
    r"""\[\ *\+?\d+\.\d+(?:\ ?<\ *[\d.]+>)?\]                # dmesg, and its -d
      | \[\w+\.?\ +\w+\.?\ +\d+\ \d\d:\d\d:\d\d\ \d{4}\]     # dmesg -T
      | \[\w{3}\ ?\d+\ \d\d:\d\d\]                           # dmesg -H
      | ^\d{4}-\d\d-\d\dT[\d:]{8},\d{6}[+-]                  # dmesg --time-format iso
      | ^\d{1,3},\d+,\d+,[-c+][,;]                           # /dev/kmsg
      | ^kern\ *: | "pri":                                   # dmesg -x and --json
      | (?:^|\ )kernel(?:\[0\])?:\  | _TRANSPORT\W+kernel    # syslog and the journal
      | ^Linux\ version\ \d | ^\S+\ [0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d   # dmesg -t, with no prefix
    """,
    re.VERBOSE,
)
_GPU_ON_BUS = re.compile(r"pci (\S{12}): \[10de:\w{4}\] type 00 class 0x030[02]")
_PCI_ADDRESS = re.compile(r"\b[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\b", re.IGNORECASE)
_NUMBERS = re.compile(r"0x[0-9a-f]+|\d+", re.IGNORECASE)
_CAUSE = re.compile(r"caused by previous Xid (\d{1,6})\b")
_NVIDIA_DEVICE = re.compile(r"(?:\bnvidia(?:-nvswitch)? |NVRM: GPU (?:at )?(?:PCI:)?)([0-9a-f]{4,8}:[0-9a-f:]{5})")
# When memory runs out, the kernel prints the stack of whichever task asked for more, which is no fault of the driver.
# The rollout's agent has the same two patterns, as it runs alone on a host.
_MEMORY_REPORT = re.compile(r"invoked oom-killer|page allocation failure")
_MEMORY_REPORT_ENDS = re.compile(
    r"</TASK>|Mem-Info|memory: usage|Killed process|BUG|WARNING:|Oops|protection fault|blocked for more|NMI backtrace"
)
_MEMORY_REPORT_LINES = 100


class KernelLog:
    """What one kernel log shows. Every event is counted, and the first of each kind is always listed."""

    def __init__(self, stream: TextIO, harmless: Collection[str] = ()) -> None:
        """Read the log. A message that Bulkhead does not know is ignored if it has one of the `harmless` texts."""
        self._harmless = harmless
        self.xids: list[Xid] = []
        self.first_line = ""
        """The first line that is not blank."""
        self.from_kernel = False
        """Whether any line has the form of a kernel's."""
        self.gpus_on_bus: set[str] = set()
        """The NVIDIA GPUs that the kernel found at boot, if the log goes back that far."""
        self._counts: Counter[HealthProblem] = Counter()
        self._uuids: dict[str | None, str] = {}
        self._events: set[tuple[str, str | None, int]] = set()
        self._probed: str | None = None
        self._quoted: dict[str, HealthProblem] = {}
        self._of_this_load: set[HealthProblem] = set()
        self._of_earlier_loads: set[HealthProblem] = set()
        self._devices: set[str] = set()
        self._bus_faults: Counter[tuple[str, driver_messages.Meaning]] = Counter()
        self._memory_report_until = 0
        last = ""
        for number, raw in _lines(stream):
            line = raw.replace("\0", "")  # After a crash, blocks that never reached the disk read as runs of NUL.
            if not line.strip():
                continue
            last, self.first_line = line, self.first_line or line.strip()[:200]
            self.from_kernel = self.from_kernel or bool(_KERNEL_LINE.search(COLOUR.sub("", line[:_MESSAGE])))
            self._follow_memory_reports(number, line)
            if "Request device" in line or "Event logged" in line or "received" in line or "smmu" in line:
                self._note_bus_fault(line)
            if "NVRM" in line or "Xid" in line or "nvidia" in line or "[10de:" in line:
                self._read(number, _SPACES.sub(" ", COLOUR.sub("", line)))
            elif number < 10 and _UNREAD.search(line):
                self._count(
                    HealthProblem("kernel-log", HealthVerdict.UNKNOWN, f'the log was not read: "{line.strip()[:200]}"')
                )
        if self.from_kernel and _CUT_OFF.match(last):
            self._count(
                HealthProblem("kernel-log", HealthVerdict.UNKNOWN, f'the log was cut short: "{last.strip()[:200]}"')
            )

    @property
    def problems(self) -> list[HealthProblem]:
        return self.problems_with(())

    def problems_with(self, gpus: Iterable[str]) -> list[HealthProblem]:
        """Return the problems, with the bus's faults of these GPUs and of those that the log itself names."""
        counts = self._counts.copy()
        devices = sorted({*gpus, *self._devices, *filter(None, map(device_in, self.gpus_on_bus))})
        for (address, fault), count in self._bus_faults.items():
            for device in (device for device in devices if device.endswith(address)):
                counts[HealthProblem(fault.code, fault.severity, fault.summary, device)] += count
        return [
            HealthProblem(
                problem.code,
                problem.severity,
                problem.summary + (f" ({count} times)" if count > 1 else ""),
                problem.device,
            )
            for problem, count in counts.items()
        ]

    def _follow_memory_reports(self, number: int, line: str) -> None:
        if number < self._memory_report_until and _MEMORY_REPORT_ENDS.search(line):
            self._memory_report_until = 0
        elif ("oom-killer" in line or "allocation" in line) and _MEMORY_REPORT.search(line):
            self._memory_report_until = number + _MEMORY_REPORT_LINES

    def _note_bus_fault(self, line: str) -> None:
        fault = driver_messages.bus_fault(COLOUR.sub("", line))
        if fault and (fault in self._bus_faults or len(self._bus_faults) < MAX_LISTED):
            self._bus_faults[fault] += 1

    def _read(self, number: int, line: str) -> None:
        for found in _EVENT.finditer(line):
            self.from_kernel = True
            self._event(number, found, line[found.end() : found.end() + _MESSAGE])
        if (named := _NAMED.search(line)) and len(self._uuids) < MAX_KINDS:
            self._uuids[device_in(named[1].removeprefix("PCI:").rstrip(":"))] = named[2]
        if (gpu := _GPU_ON_BUS.search(line)) and len(self.gpus_on_bus) < MAX_KINDS:
            self.gpus_on_bus.add(gpu[1])
        if (own := _NVIDIA_DEVICE.search(line)) and (device := device_in(own[1])) and len(self._devices) < MAX_KINDS:
            self._devices.add(device)
        for message in driver_messages.messages(line):
            # A host or a user may be called `nvidia`, and so begin a shell's error.
            self.from_kernel = self.from_kernel or not message.startswith("nvidia:")
            self._message(number, message)
            self._follow_loads(message)

    def _message(self, number: int, message: str) -> None:
        device = device_in(address[0]) if (address := _PCI_ADDRESS.search(message)) else None
        # When a probe fails, the address comes two lines before the reason.
        if "The NVIDIA GPU" in message:
            self._probed = device
        elif "fallen off the bus and" in message:
            device = self._probed
        if not (meaning := driver_messages.meaning(message)):
            return
        if meaning is driver_messages.STACK_TRACE and number < self._memory_report_until:
            return
        if meaning is driver_messages.UNRECOGNISED and any(text in message for text in self._harmless if text):
            return
        problem = HealthProblem(meaning.code, meaning.severity, meaning.summary, device)
        if meaning is driver_messages.UNRECOGNISED:
            problem = self._quoting(problem, message)
        self._count(problem)
        if meaning.ends_with_reload and problem in self._counts:
            self._of_this_load.add(problem)
            self._of_earlier_loads.discard(problem)

    def _quoting(self, problem: HealthProblem, message: str) -> HealthProblem:
        """Quote the first message of each of the first few kinds. A kind is a message without its numbers."""
        kind = f"{problem.device} {_NUMBERS.sub('', message)}"
        if kind not in self._quoted and len(self._quoted) < MAX_QUOTED:
            self._quoted[kind] = replace(problem, summary=f'{problem.summary}: "{message[:200]}"')
        return self._quoted.get(kind, problem)

    def _follow_loads(self, message: str) -> None:
        """Follow the driver's loads. Once it has loaded, whatever kept it from loading before is only a note.

        A load that takes only some GPUs also ends with `NVRM: loading`, so its own problems stay.
        """
        if driver_messages.LOAD_BEGINS.search(message) or driver_messages.LOAD_FAILS.search(message):
            self._of_earlier_loads |= self._of_this_load
            self._of_this_load.clear()
        elif driver_messages.LOAD_SUCCEEDS.search(message):
            self._make_notes(self._of_earlier_loads)
            self._of_earlier_loads.clear()
        elif ended := driver_messages.ended_by(message):
            self._make_notes({HealthProblem(ended.code, ended.severity, ended.summary)})

    def _make_notes(self, problems: set[HealthProblem]) -> None:
        for problem in [known for known in self._counts if known in problems]:
            note = replace(problem, severity=HealthVerdict.HEALTHY, summary=f"before its last load, {problem.summary}")
            self._counts[note] += self._counts.pop(problem)

    def _event(self, number: int, found: re.Match[str], detail: str) -> None:
        kind, device = found[1], device_in(found[2] or "")
        if not found[3]:
            self._count(
                HealthProblem("kernel-log", HealthVerdict.UNKNOWN, f"an {kind} line has no readable code", device)
            )
            return
        code = int(found[3])
        # One SXid takes several lines, and the later ones repeat its code.
        if kind == "SXid" and _SXID_DETAIL.match(detail) and (kind, device, code) in self._events:
            return
        if len(self._events) < MAX_KINDS:
            self._events.add((kind, device, code))
        severity, meaning = catalog.sxid(code, detail) if kind == "SXid" else catalog.xid(code, detail)
        # The cause's own line says more, but it may have left the kernel's buffer.
        if (cause := _CAUSE.search(detail)) and (kind, device, int(cause[1])) not in self._events:
            its_severity, its_meaning = catalog.xid(int(cause[1]), "")
            severity, meaning = worst((severity, its_severity)), f"it follows from Xid {cause[1]}: {its_meaning}"
        first = self._count(HealthProblem(kind.lower(), severity, f"{kind} {code}: {meaning}", device))
        if first or len(self.xids) < MAX_LISTED:
            self.xids.append(Xid(kind, code, device, self._uuids.get(device), severity, meaning, number))

    def _count(self, problem: HealthProblem) -> bool:
        """Count a problem, and return whether it is the first of its kind."""
        if problem not in self._counts and len(self._counts) >= MAX_KINDS:
            problem = HealthProblem("kernel-log", problem.severity, f"events beyond the first {MAX_KINDS:,} kinds")
        self._counts[problem] += 1
        return self._counts[problem] == 1


def _lines(stream: TextIO) -> Iterator[tuple[int, str]]:
    """Yield each line with its number. A very long line comes in pieces, which split no message of the driver."""
    number, rest = 1, ""
    while piece := stream.readline(_PIECE):
        line, rest = rest + piece, ""
        if piece[-1] != "\n" and len(piece) == _PIECE:
            starts = (line.find(mark, -_MESSAGE) for mark in ("NVRM", "SXid", "nvidia"))
            cut = min((start for start in starts if start >= 0), default=-len("nvidia"))
            line, rest = line[:cut], line[cut:]
        yield number, line
        number += piece[-1] == "\n"
    yield number, rest
