"""What the health checks expect, and the results that they give."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

# nvidia-smi prints 00000000:9B:00.0, the kernel 0000:9b:00, and the oldest drivers 009b:00.
_ADDRESS = re.compile(r"(?<![0-9a-f])(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}|00[0-9a-f]{2}):([0-9a-f]{2})(?![0-9a-f:])", re.I)
_VERSION = re.compile(r"(?<![\w.])\d{3,4}\.\d{1,4}(?:\.\d{1,4})?\b")


class HealthVerdict(StrEnum):
    """How fit for work a host or a GPU is. It also serves as the severity of a problem."""

    HEALTHY = "healthy"
    DEGRADED = "degraded"
    FAILED = "failed"
    UNKNOWN = "unknown"


# Unknown outranks degraded, so that a caller who accepts a degraded host does not accept an unread one.
WORST_FIRST = (HealthVerdict.FAILED, HealthVerdict.UNKNOWN, HealthVerdict.DEGRADED, HealthVerdict.HEALTHY)


@dataclass(frozen=True)
class Expected:
    """What a host should have. A field that is None is not checked, and no MIG profiles means that MIG is off."""

    gpus: int | None = None
    driver_version: str | None = None
    mig_profiles: tuple[str, ...] | None = None


@dataclass(frozen=True)
class HealthProblem:
    """One finding of a check. If its severity is healthy, it is only a note."""

    code: str
    severity: HealthVerdict
    summary: str
    device: str | None = None


@dataclass(frozen=True)
class GpuHealth:
    """One GPU and its problems."""

    uuid: str | None
    name: str | None
    device: str | None
    problems: tuple[HealthProblem, ...]

    @property
    def verdict(self) -> HealthVerdict:
        return worst(problem.severity for problem in self.problems)


@dataclass(frozen=True)
class Xid:
    """One error that the driver reported in the kernel log, with the number of its line."""

    kind: str  # "Xid" from a GPU, "SXid" from an NVSwitch
    code: int
    device: str | None
    uuid: str | None
    severity: HealthVerdict
    meaning: str
    line: int


@dataclass(frozen=True)
class Health:
    """The result of all the checks on one host."""

    verdict: HealthVerdict
    driver_version: str | None
    gpus: tuple[GpuHealth, ...]
    xids: tuple[Xid, ...]
    problems: tuple[HealthProblem, ...]  # the worst comes first, and the GPUs' own are included
    notes: tuple[HealthProblem, ...] = ()


def worst(verdicts: Iterable[HealthVerdict]) -> HealthVerdict:
    return min(verdicts, key=WORST_FIRST.index, default=HealthVerdict.HEALTHY)


def device_in(text: str) -> str | None:
    """Return the first PCI address in a text, spelled as in an Xid."""
    if not (found := _ADDRESS.search(re.sub(r": ", " ", text))):
        return None
    domain, bus, slot = (int(part or "0", 16) for part in found.groups())
    return f"PCI:{domain:04x}:{bus:02x}:{slot:02x}"


def version_in(text: str) -> str | None:
    """Return the first driver version in a text."""
    return found[0] if (found := _VERSION.search(text)) else None
