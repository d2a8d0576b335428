"""The result of a triage."""

from dataclasses import dataclass
from enum import StrEnum


class TriageVerdict(StrEnum):
    """Whether the logs show that the job failed."""

    CLEAN = "clean"
    FAILED = "failed"
    UNKNOWN = "unknown"


class Confidence(StrEnum):
    """How sure a cause is. A log never proves its cause, so nothing is above likely."""

    LIKELY = "likely"
    POSSIBLE = "possible"


@dataclass(frozen=True)
class Rank:
    """One process on one GPU. A field is None where the logs do not say."""

    rank: int | None = None
    host: str | None = None
    pid: int | None = None
    gpu: int | None = None
    bus_id: str | None = None


@dataclass(frozen=True)
class LogLine:
    """A line of a log, with the process that it is about."""

    file: str
    line: int
    host: str | None
    rank: int | None
    gpu: int | None
    pid: int | None
    time: str | None  # as the line spells it
    message: str


@dataclass(frozen=True)
class SuspectedCause:
    """A possible cause of the failure, with the check that would settle it."""

    id: str
    summary: str
    next_check: str
    confidence: Confidence
    evidence: tuple[str, ...]


@dataclass(frozen=True)
class Triage:
    """What the logs of one job show, and what they cannot."""

    verdict: TriageVerdict
    first_error: LogLine | None
    causes: tuple[SuspectedCause, ...]
    other_errors: tuple[LogLine, ...]  # the first error of each other kind
    set_aside: tuple[LogLine, ...]  # one for each rank that only timed out or lost a peer
    silent: tuple[Rank, ...]  # the ranks that the logs show, but that did not report waiting
    harmless: tuple[LogLine, ...]
    limits: tuple[str, ...]
    ranks: tuple[Rank, ...]
    nccl_versions: tuple[str, ...]
    files: tuple[str, ...]


def spans(numbers: set[int], most: int = 12) -> str:
    """Write numbers as ranges, such as `0-2, 5`."""
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    parts = [str(first) if first == last else f"{first}-{last}" for first, last in zip(firsts, lasts, strict=True)]
    return ", ".join(parts[:most]) + (", ..." if len(parts) > most else "")


def describe_ranks(ranks: set[int]) -> str:
    """Name some ranks for a sentence, as in `ranks 0-2, 5`."""
    return f"rank{'' if len(ranks) == 1 else 's'} {spans(ranks)}"
