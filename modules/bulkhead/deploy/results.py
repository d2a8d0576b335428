"""What a run of the stacks reports, as it goes and at its end."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from enum import StrEnum
from typing import Protocol, Self


class StackOutcome(StrEnum):
    """How the work on one stack ended."""

    DONE = "done"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class ChangeCounts:
    """The number of resources that each kind of operation changed."""

    create: int = 0
    update: int = 0
    replace: int = 0
    delete: int = 0

    def __bool__(self) -> bool:
        return any(astuple(self))

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))


@dataclass(frozen=True)
class ResourceStep:
    """One operation on one resource."""

    op: str
    type: str
    name: str
    seconds: float


@dataclass(frozen=True)
class StackResult:
    """What one or more runs of the engine did to a stack."""

    name: str
    outcome: StackOutcome
    changes: ChangeCounts = field(default_factory=ChangeCounts)
    seconds: float = 0
    errors: tuple[str, ...] = ()
    steps: tuple[ResourceStep, ...] = ()

    def followed_by(self, later: "StackResult") -> "StackResult":
        """Return one result for two runs of the engine on a stack."""
        changes, seconds = ChangeCounts.total([self.changes, later.changes]), round(self.seconds + later.seconds, 1)
        return StackResult(
            self.name, later.outcome, changes, seconds, self.errors + later.errors, self.steps + later.steps
        )


class StackWatcher(Protocol):
    """The receiver of a run's progress. It is called from several threads."""

    def working(self, stack: str, done: int, activity: str) -> None:
        """Report how many resources of a stack are done, and the oldest operation that is under way."""

    def finished(self, result: StackResult) -> None:
        """Report the end of the work on a stack."""

    def notice(self, message: str) -> None:
        """Report something that the user should know, such as a wait for a lock."""
