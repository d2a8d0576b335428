"""Reading the logs, and keeping the first time that each process showed each sign."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bulkhead.errors import InputError
from bulkhead.nccl import clock, quoting, sources
from bulkhead.nccl.messages import Author, Message, messages, number
from bulkhead.nccl.roster import JobProcess, Roster
from bulkhead.nccl.sieve import Excerpt, Sieve
from bulkhead.nccl.signs import RESULT_ROW, UNKNOWN_WARNING, Sign, SignRole, sign_of

MAX_EVENTS = 50_000
_MAX_CHOICES = 16

_JOINED = re.compile(
    r"\brank (?P<rank>\d{1,7}) nranks (?P<size>\d{1,7})(?: cudaDev (?P<device>\d{1,3}))?"
    r"(?: nvmlDev (?P<gpu>\d{1,3}))?(?: busId (?P<bus>[0-9a-f]{4,12})\b)?"
)
_TESTS_BANNER = re.compile(r"# Rank (\d{1,7}) (?:Group \d+ )?Pid (\d{1,9}) on ([\w.-]{1,100}) device (\d{1,3})")
_TESTS_ROW = re.compile(RESULT_ROW + r"[\d.]+ \d+\.\d+ ")
# A run prints each of these once, and a log may lack any of them.
_TESTS_START = re.compile(
    r"(?P<options>\bnThread \d+ nGpus \d+ minBytes )|(?P<devices># Using devices)|(?P<table>#wrong|algbw busbw error)"
    r"|(?P<first_rank># Rank 0 (?:Group \d+ )?Pid )"
)
_TESTS_END = re.compile(r"Out of bounds values ?: \d")
_VERSION = re.compile(r"(?:^|INFO )[NR]CCL version:? (\d{1,2}\.\d{1,3}\.\d{1,3})")
_NETWORK = re.compile(r"INFO Using network (IB|Socket|(?:AWS )?Libfabric)")
_SUMMARY = re.compile(r"host : (?P<host>[\w.-]{1,100})$|rank : (?P<rank>\d{1,7}) \(local_rank")
# A launcher's report is about the process that it names.
_ABOUT_PID = re.compile(r"(?:\(pid: |Sending process |Killed process |with PID |line \d+: )([1-9]\d{0,8})\b")
_ABOUT_HOST = re.compile(r"(?:srun: error: |on node )([\w.-]{1,100}\w)")
_ABOUT_TASK = re.compile(r"(?:: task |process rank )(\d{1,7})\b")
_OWN_RANK = re.compile(r"(?:\[(?:PG [^\]]{1,80} )?Rank |Duplicate GPU detected ?: rank )(\d{1,7})\b")


@dataclass(frozen=True, slots=True)
class LogEvent:
    """The first line in which one process showed one sign."""

    file: str
    line: int
    author: Author
    stated_rank: int | None
    sign: Sign
    text: str
    stamp: clock.Stamp | None
    earlier_stamp: clock.Stamp | None  # the time of the nearest line above that has one


class LogEvidence:
    """All that is kept from a job's logs. Its size does not grow with theirs."""

    def __init__(self) -> None:
        self.roster = Roster()
        self.files: list[str] = []
        self.not_text: list[str] = []
        self.versions: dict[str, str] = {}  # each NCCL version, and the place where it was first seen
        self.networks: dict[str, str] = {}
        self.survived: dict[Sign, LogEvent] = {}
        self.empty, self.has_nccl_lines, self.dropped_repeats, self.full = True, False, False, False
        self.test_runs: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
        """For each file of nccl-tests, this counts the opening lines of runs that no summary has closed yet."""
        self._events: dict[tuple[str, Author, int | None, Sign], LogEvent] = {}
        self._signs: set[Sign] = set()
        self._doubtful_events: defaultdict[tuple[str | None, int | None], list[LogEvent]] = defaultdict(list)
        self._summary = Author()
        self._expecting_quote_from: Author | None = None

    @property
    def events(self) -> list[LogEvent]:
        """The events, in the order in which they were read."""
        return list(self._events.values())

    def read(self, source: sources.LogFile) -> None:
        sieve, name = Sieve(), source.name
        for excerpt in sieve.excerpts(source.chunks()):
            is_new = [self._take_message(name, excerpt, message) for message in messages(excerpt.text)]
            sieve.note_result(excerpt, is_new=any(is_new))
        self.files.append(name)
        self.empty &= sieve.empty
        self.has_nccl_lines |= sieve.has_nccl_lines
        self.dropped_repeats |= sieve.dropped_repeats

    def _take_message(self, file: str, excerpt: Excerpt, message: Message) -> bool:
        """Record what a message says, and return whether any of it was new."""
        self.has_nccl_lines |= message.by_nccl
        is_new = self._note_member(file, message) | self._note_test_run(file, message.text)
        for pattern, seen in ((_VERSION, self.versions), (_NETWORK, self.networks)):
            if (found := pattern.search(message.text)) and len(seen) < _MAX_CHOICES:
                seen.setdefault(found[1], f"{file}:{excerpt.number}")
                self.has_nccl_lines = True
        if not (sign := self._sign(message)):
            return is_new
        author = message.author if message.by_nccl else self._subject(message)
        stated = int(found[1]) if (found := _OWN_RANK.search(message.text)) else None
        key = (file, Author(), None, sign) if sign.role is SignRole.HARMLESS else (file, author, stated, sign)
        if key in self._events:
            return is_new
        if len(self._events) >= MAX_EVENTS and sign in self._signs:
            self.full = True
            return is_new
        stamp = clock.first_in(message.front)
        earlier = None if stamp else clock.last_in(quoting.uncoloured(excerpt.before().decode(errors="replace")))
        event = LogEvent(file, excerpt.number, author, stated, sign, quoting.quote(message.text), stamp, earlier)
        self._events[key] = event
        self._signs.add(sign)
        if sign.role is SignRole.DOUBTFUL:
            self._doubtful_events[author.host, author.pid].append(event)
        return True

    def _note_test_run(self, file: str, text: str) -> bool:
        """Return whether the line is part of nccl-tests' table, whose rows must never be dropped as repeats."""
        if ("#" in text or "minBytes" in text or "busbw" in text) and (start := _TESTS_START.search(text)):
            self.test_runs[file][start.lastgroup] += 1
        elif _TESTS_END.search(text):
            self.test_runs[file] -= Counter(self.test_runs[file].keys())
        else:
            return file in self.test_runs and bool(_TESTS_ROW.search(text))
        self.has_nccl_lines = True
        return True

    def _sign(self, message: Message) -> Sign | None:
        """Return a message's sign.

        After `Last error:`, PyTorch quotes NCCL's last warning, which without NCCL_DEBUG is shown nowhere else.
        """
        quoted = message.author == self._expecting_quote_from and not message.by_nccl
        self._expecting_quote_from = message.author if message.text.endswith("Last error:") else None
        if quoted and (sign := sign_of(message.text, "WARN", by_nccl=True)) is not UNKNOWN_WARNING:
            return sign
        return sign_of(message.text, message.level, by_nccl=message.by_nccl)

    def _subject(self, message: Message) -> Author:
        """Return the process that a message is about. For a launcher's report, that is not its author."""
        author, text = message.author, message.text
        if text.startswith("exitcode :"):
            author = author._replace(host=self._summary.host, rank=self._summary.rank)
        if found := _ABOUT_PID.search(text):
            author = author._replace(pid=int(found[1]), task=None)
        if found := _ABOUT_HOST.search(text):
            author = author._replace(host=found[1])
        if found := _ABOUT_TASK.search(text):
            author = author._replace(task=int(found[1]))
        return author

    def _note_member(self, file: str, message: Message) -> bool:
        """Add what a message says about its process to the roster, and return whether that was new."""
        author, text = message.author, message.text
        if message.by_nccl and author.pid is not None:
            joined = _JOINED.search(text) if message.level == "INFO" else None
            if joined and joined["device"]:
                author = author._replace(gpu=int(joined["device"]))
            count = len(self.roster.members)
            member = self.roster.member(file, author)
            return bool(joined and self._join(member, joined)) or len(self.roster.members) > count
        if found := _TESTS_BANNER.search(text):
            member = self.roster.member(file, Author(author.label, found[3], int(found[2]), int(found[4])))
            member.launched_as = int(found[1])
            return True
        if found := _SUMMARY.match(text):  # torchrun's summary has a line each for the host, rank and exit code
            host = found["host"].partition(".")[0] if found["host"] else self._summary.host
            self._summary = Author(host=host, rank=number(found["rank"]))
            return True
        if text.startswith("exitcode :") and (found := _ABOUT_PID.search(text)) and self._summary.rank is not None:
            reported = Author(author.label, self._summary.host, int(found[1]))
            self.roster.member(file, reported).launched_as = self._summary.rank
        return False

    def _join(self, member: JobProcess, joined: re.Match[str]) -> bool:
        """Note that a process has joined a communicator, and return whether that was new."""
        size, text = int(joined["size"]), joined.string
        larger, completes = size > member.size, "Init COMPLETE" in text and not member.completed
        if larger:
            member.rank, member.size = int(joined["rank"]), size
        if joined["gpu"]:
            member.gpu = int(joined["gpu"])
        if joined["bus"]:
            bus = joined["bus"].zfill(9)
            member.bus_id = f"{bus[:-5]}:{bus[-5:-3]}:{bus[-3:-1]}.{bus[-1]}"
        member.started |= "Init START" in text
        member.completed |= "COMPLETE" in text
        if completes:  # so whatever it warned of until now did not stop it
            for event in self._doubtful_events.pop((member.host, member.pid), ()):
                del self._events[event.file, event.author, event.stated_rank, event.sign]
                self.survived.setdefault(event.sign, event)
        return (larger or completes) and not self.roster.full


def gather(paths: Iterable[Path]) -> LogEvidence:
    """Read the logs in these files and folders."""
    evidence = LogEvidence()
    for source in sources.find(paths):
        try:
            evidence.read(source)
        except sources.NotTextError:
            if source.named:
                raise
            evidence.not_text.append(source.name)
    if not evidence.files:
        raise InputError(f"{evidence.not_text[0]}: it is not text, nor is any file beside it; give the job's logs")
    return evidence
