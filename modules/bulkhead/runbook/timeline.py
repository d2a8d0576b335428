"""The record of what happened in a drill and when, with every known secret hidden."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

MAX_OUTPUT_CHARACTERS = 20_000

_HIDDEN = "[hidden]"
_NAMED_SECRET = re.compile(
    r"""((?:secret_?access_?key|session_?token|secret_?string|secret_?binary|password|authorization_?token|client-key-data)
    \\?["']?[ \t]*[:=][ \t]*)("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s,]+)""",
    re.IGNORECASE | re.VERBOSE,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*")


class DrillPhase(StrEnum):
    """The phases of a drill, in their order."""

    SETUP = "setup"
    FAULT = "fault"
    SYMPTOM = "symptom"
    IMPACT = "impact"
    DIAGNOSE = "diagnose"
    MITIGATE = "mitigate"
    VERIFY = "verify"
    RECOVERY = "recovery"
    ISOLATION = "isolation"
    OTHERS = "others"
    PREVENT = "prevent"
    ROLL_BACK = "roll back"
    RESTORE = "restore"


class EventOutcome(StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class DrillEvent:
    """One line of timeline.jsonl. Only an event for a page's block has a `line`, a `command` and an `output`."""

    at: str
    seconds: float
    """This counts from the start of the drill."""
    phase: DrillPhase
    outcome: EventOutcome
    message: str
    line: int | None = None
    command: str = ""
    output: str = ""


@dataclass
class Timeline:
    """The events of one drill. `on_event` is called as each is recorded."""

    name: str
    variant: str = ""
    tenant: str = ""
    host: str | None = None
    seed: int = 0
    secrets: Sequence[str] = field(default=(), repr=False)
    on_event: Callable[["Timeline", DrillEvent], None] | None = None
    events: list[DrillEvent] = field(default_factory=list)
    seconds_to_recover: float | None = None
    _started: float = field(default_factory=time.monotonic)

    @property
    def failures(self) -> list[DrillEvent]:
        return [event for event in self.events if event.outcome is EventOutcome.FAILED]

    @property
    def passed(self) -> bool:
        return self.seconds_to_recover is not None and not self.failures

    @property
    def seconds(self) -> float:
        return self.events[-1].seconds if self.events else 0

    def record(
        self,
        phase: DrillPhase,
        message: str,
        outcome: EventOutcome = EventOutcome.OK,
        *,
        line: int | None = None,
        command: str = "",
        output: str = "",
    ) -> None:
        """Add an event, with its secrets hidden and the middle of a long output left out."""
        at, seconds = datetime.now(UTC).isoformat(timespec="seconds"), round(time.monotonic() - self._started, 1)
        if len(output := self._hide_secrets(output)) > MAX_OUTPUT_CHARACTERS:
            half = MAX_OUTPUT_CHARACTERS // 2
            output = f"{output[:half]}\n[…]\n{output[-half:]}"
        event = DrillEvent(at, seconds, phase, outcome, self._hide_secrets(message), line, command, output)
        self.events.append(event)
        if self.on_event:
            self.on_event(self, event)

    def fail(self, phase: DrillPhase, reason: str) -> None:
        self.record(phase, reason, EventOutcome.FAILED)

    def _hide_secrets(self, text: str) -> str:
        for secret in sorted(filter(None, self.secrets), key=len, reverse=True):
            text = text.replace(secret, _HIDDEN)
        return _PRIVATE_KEY.sub(_HIDDEN, _NAMED_SECRET.sub(rf"\1{_HIDDEN}", text))


class DrillObserver:
    """Receives a rehearsal's events as they happen. This base class ignores them; override what you need."""

    def planned(self, runs: int) -> None:
        """Receive the number of drills that are about to run, counting each variant."""

    def event(self, timeline: Timeline, event: DrillEvent) -> None:
        """Receive the event that has just been added to a drill's timeline."""
