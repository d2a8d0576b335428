"""What `verify` concludes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from bulkhead.isolation.steps import Step
from bulkhead.spec.model import Waiver
from bulkhead.spec.verification import Rule

INTERNET, OUTSIDE = "the internet", "outside"


class Verdict(StrEnum):
    HOLDS = "holds"
    VIOLATED = "violated"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Finding:
    rule: Rule
    subject: str
    """What a waiver names. It has no generated ID where a name will do, so a plan and a deployment share it."""
    summary: str
    evidence: Sequence[Step]
    source: str = ""
    target: str = ""
    """The owners that it lies between, as far as it has any."""

    @property
    def fix(self) -> str:
        """What to do about the finding."""
        return self.rule.fix

    @property
    def unknown(self) -> bool:
        """Whether the finding says that something could not be decided, and not that something is wrong."""
        return self.rule.is_unknown


@dataclass(frozen=True, order=True)
class Grant:
    """Something that one owner can do to another."""

    source: str
    target: str
    area: str
    what: str
    approved: bool


@dataclass(frozen=True)
class Tally:
    """Of what was really tried in one area."""

    tried: int
    got_through: int
    disagreed: int


@dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]
    waived: Sequence[tuple[Finding, Waiver]]
    access: Sequence[Grant]
    notes: Sequence[str]
    trusted: Sequence[str]
    """The accounts whose administrators can undo all of it."""
    checked: Mapping[str, int]
    live: Mapping[str, Tally] | None = None

    @property
    def verdict(self) -> Verdict:
        if any(not finding.rule.is_unknown for finding in self.findings):
            return Verdict.VIOLATED
        return Verdict.UNKNOWN if self.findings else Verdict.HOLDS
