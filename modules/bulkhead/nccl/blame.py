"""Telling the error that began a failure from those that followed from it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bulkhead.nccl.signs import SignRole
from bulkhead.nccl.timeline import TimelineEntry

SYMPTOMS = (SignRole.WAITED, SignRole.BYSTANDER)

_WORK = re.compile(r"SeqNum=(\d+), OpType=(\w+)(?:, NumelIn=(\d+))?")
_PAIRWISE = ("SEND", "RECV", "COALESCED")  # ranks may rightly differ in these
_SAME_SIZE = ("ALLREDUCE", "BROADCAST", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE")


@dataclass(frozen=True)
class Blame:
    """A job's errors, sorted into the first, the independent ones and the symptoms."""

    first: TimelineEntry
    others: list[TimelineEntry]  # errors in their own right
    set_aside: list[TimelineEntry]  # one symptom for each rank
    disagreement: dict[str, list[TimelineEntry]]  # what the ranks were doing in the same collective, the rarest first


def blame(errors: list[TimelineEntry]) -> Blame:
    """Sort out a job's errors. They must be in the order of time, and there must be at least one."""
    own = list(_original(errors))
    disagreement = _disagreement(errors)
    first = _first(own) or next(iter(disagreement.values()), [None])[0] or _first_symptom(errors)
    others = [
        error
        for error in own
        if error is not first and (error.role is not SignRole.UNANSWERED or first.role is error.role)
    ]
    taken = {
        name for error in (first, *others) if error.role is not SignRole.DOUBTFUL for name in error.identities
    } | first.identities
    set_aside = []
    for error in sorted(errors, key=lambda error: error.role is SignRole.BYSTANDER):
        if error.role in (*SYMPTOMS, SignRole.UNANSWERED) and error.identities and not error.identities & taken:
            taken |= error.identities
            set_aside.append(error)
    return Blame(first, others, set_aside, disagreement)


def _original(errors: list[TimelineEntry]) -> Iterator[TimelineEntry]:
    """Yield the errors that are no consequence of others.

    That leaves out how a process ended once it was in trouble, and what launchers did and said while clearing up.
    """
    troubled: set[object] = set()
    failing: set[str] = set()
    cancelled: set[str] = set()
    for error in errors:
        file = error.event.file
        if error.role is SignRole.EXCEPTION:
            original = not error.identities & troubled if error.identities else file not in failing
        elif error.role is SignRole.DEATH:
            original = not error.identities & troubled and (error.event.sign.is_specific or file not in cancelled)
        else:
            original = error.role in (SignRole.FAULT, SignRole.UNANSWERED, SignRole.DOUBTFUL)
        if original:
            yield error
        if error.role not in (SignRole.DOUBTFUL, SignRole.EXCEPTION):
            troubled |= error.identities
            failing.add(file)
        if "CANCELLED AT" in error.event.text:
            cancelled.add(file)


def _first(own: list[TimelineEntry]) -> TimelineEntry | None:
    """Choose the first error. An exception with no rank, or an unknown warning, may be noise and so comes last."""
    firm = [
        error
        for error in own
        if error.role is not SignRole.DOUBTFUL and (error.role is not SignRole.EXCEPTION or error.identities)
    ]
    if not firm:
        return _earliest(own, SignRole.DOUBTFUL) or next(iter(own), None)
    if firm[0].role is SignRole.UNANSWERED:
        # The peer may have been dead already: a death is reported late, and files without times have no order.
        for error in firm:
            unordered = error.event.file != firm[0].event.file and error.seconds == float("inf")
            killed = error.role is SignRole.DEATH and "job-ended" not in error.event.sign.causes
            if killed or (unordered and error.role is not SignRole.UNANSWERED):
                return error
    return firm[0]


def _first_symptom(errors: list[TimelineEntry]) -> TimelineEntry:
    """Choose among symptoms. A rank that failed without saying why comes before those that waited for it."""
    waiting = [error for error in errors if error.role in SYMPTOMS]
    identities = {name for error in waiting for name in error.identities}
    known = all(error.who.rank is not None for error in waiting if error.role is SignRole.WAITED)
    unexplained = (
        error for error in errors if known and error.who.rank is not None and not error.identities & identities
    )
    candidates = (unexplained, SignRole.VAGUE), (errors, SignRole.WAITED), (errors, SignRole.VAGUE)
    return next(filter(None, (_earliest(*candidate) for candidate in candidates)), errors[0])


def _earliest(entries: Iterable[TimelineEntry], role: SignRole) -> TimelineEntry | None:
    return next((error for error in entries if error.role is role), None)


def _disagreement(errors: list[TimelineEntry]) -> dict[str, list[TimelineEntry]]:
    """Group the ranks by what they ran in the first collective on which PyTorch's watchdog shows them to differ."""
    steps: defaultdict[str, defaultdict[str, list[TimelineEntry]]] = defaultdict(lambda: defaultdict(list))
    for error in errors:
        if (work := _WORK.search(error.event.text)) and work[2] not in _PAIRWISE:
            size = f" of {work[3]} elements" if work[3] and work[2] in _SAME_SIZE else ""
            steps[work[1]][f"{work[2]}{size} as collective {work[1]}"].append(error)
    calls: dict[str, list[TimelineEntry]] = next((step for step in steps.values() if len(step) > 1), {})
    return dict(sorted(calls.items(), key=lambda call: len(call[1])))
