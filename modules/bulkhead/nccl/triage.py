"""Weighing the evidence to give the verdict, the causes in order, and what stays unproven."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf

from bulkhead.nccl import sieve
from bulkhead.nccl.blame import SYMPTOMS, Blame, blame
from bulkhead.nccl.causes import CAUSES
from bulkhead.nccl.evidence import LogEvidence
from bulkhead.nccl.model import Confidence, LogLine, Rank, SuspectedCause, Triage, TriageVerdict, describe_ranks
from bulkhead.nccl.roster import RankResolver
from bulkhead.nccl.signs import SignRole
from bulkhead.nccl.timeline import TimelineEntry, timeline

MAX_CAUSES = 6
_CLOCK_SKEW = 2  # seconds
_SILENT_HANGS = ("interface", "acs-iommu", "firewall", "stalled-rank")


def triage(evidence: LogEvidence) -> Triage:
    """Say whether the job failed, which error came first, and what may have caused it."""
    events = evidence.events
    resolver = RankResolver(evidence.roster, (event.author for event in events), len(evidence.files))
    entries = timeline(events, resolver)
    errors = [entry for entry in entries if entry.role is not SignRole.HARMLESS]
    harmless = [entry for entry in entries if entry.role is SignRole.HARMLESS]
    harmless += timeline(list(evidence.survived.values()), resolver)
    hints, ranks = _hints(evidence, harmless), resolver.ranks
    blamed = blame(errors) if errors else None
    silent = _silent(blamed, errors, ranks) if blamed else []
    if blamed:
        verdict, causes = TriageVerdict.FAILED, _causes(blamed, silent, hints)
        limits = [*_caveats(blamed, evidence), *_gaps(resolver, entries)]
    else:
        verdict, causes, limits = _without_errors(evidence, resolver, hints)
    return Triage(
        verdict=verdict,
        first_error=blamed.first.line if blamed else None,
        causes=tuple(causes[:MAX_CAUSES]),
        other_errors=_one_of_each(blamed.others, but=blamed.first) if blamed else (),
        set_aside=tuple(entry.line for entry in blamed.set_aside) if blamed else (),
        silent=tuple(silent),
        harmless=_one_of_each(entry for entry in harmless if "WARN" in entry.event.text),
        limits=(*limits, *_unread(evidence)),
        ranks=tuple(ranks),
        nccl_versions=tuple(evidence.versions),
        files=tuple(evidence.files),
    )


def _without_errors(
    evidence: LogEvidence, resolver: RankResolver, hints: dict[str, str]
) -> tuple[TriageVerdict, list[SuspectedCause], list[str]]:
    """Return the verdict, causes and limits for logs that show no error. The job may still have hung."""
    if not evidence.has_nccl_lines:
        found = "The logs are empty" if evidence.empty else "No line is from NCCL"
        return (
            TriageVerdict.UNKNOWN,
            [],
            [f"{found}. Run the job with NCCL_DEBUG=INFO, and keep both stdout and stderr."],
        )
    hangs = sorted(_SILENT_HANGS, key=lambda cause: cause not in hints)
    if stuck := [process for process in resolver.members if process.started and not process.completed]:
        ranks = {process.rank for process in stuck if process.rank is not None}
        reason = (
            f"{describe_ranks(ranks) if ranks else 'a process'} began NCCL's initialisation and did not complete it"
        )
        causes = [_cause(cause, [reason, hints.get(cause)]) for cause in hangs]
        return TriageVerdict.UNKNOWN, causes, ["The job hangs in initialisation, or the logs are incomplete."]
    if unfinished := [file for file, open_runs in evidence.test_runs.items() if open_runs]:
        reason = f"a run of nccl-tests in {unfinished[0]} has no summary"
        causes = [_cause(cause, [reason, hints.get(cause)]) for cause in hangs]
        return TriageVerdict.UNKNOWN, causes, ["The test hangs, or the logs are incomplete."]
    if not (evidence.test_runs or any(process.completed for process in resolver.members)):
        limit = (
            "No rank is seen to complete NCCL's initialisation, so the logs cannot tell whether the job hangs there. "
            "Run it with NCCL_DEBUG=INFO, and give the logs from their start."
        )
        return TriageVerdict.UNKNOWN, [_cause(cause, [hints.get(cause)]) for cause in hangs], [limit]
    limit = (
        "The logs cannot tell whether the job ran well. A wrong interface, a firewall, PCIe ACS or the IOMMU, and "
        "mismatched collectives can each hang it without an error."
    )
    return TriageVerdict.CLEAN, [], [limit, *_gaps(resolver, [])]


def _hints(evidence: LogEvidence, harmless: list[TimelineEntry]) -> dict[str, str]:
    """Return, for each cause, a line that is no error but that speaks for it."""
    hints = {
        cause: f"{entry.place}: {entry.event.text}" for entry in harmless[::-1] for cause in entry.event.sign.causes
    }
    for kind, seen in (("network", evidence.networks), ("NCCL", evidence.versions)):
        if len(seen) > 1:
            hints["version-mismatch"] = ", ".join(f"{kind} {name} at {place}" for name, place in seen.items())
    return hints


def _silent(blamed: Blame, errors: list[TimelineEntry], ranks: list[Rank]) -> list[Rank]:
    """Return the ranks that did not report waiting, if all that is known is that the others did."""
    waited = {entry.who.rank for entry in errors if entry.role is SignRole.WAITED}
    if blamed.first.role is not SignRole.WAITED or blamed.disagreement or waited == {None}:
        return []
    silent = [rank for rank in ranks if rank.rank not in waited]
    return silent if len(silent) <= len(waited) else []  # a launcher may end most before their own timeouts


def _causes(blamed: Blame, silent: list[Rank], hints: dict[str, str]) -> list[SuspectedCause]:
    """List the first error's causes, and then the other errors'. Hints reorder the causes of a vague error."""
    first, sign = blamed.first, blamed.first.event.sign
    reasons: dict[str, list[str | None]] = {}
    likely = sign.causes[0] if sign.is_specific and (first.role is not SignRole.EXCEPTION or first.identities) else None
    if blamed.disagreement and first.role is SignRole.WAITED:
        likely = "mismatched-collectives"
        reasons[likely] = [f"{_who(entries)} ran {call}" for call, entries in list(blamed.disagreement.items())[:4]]
    ids = list(sign.causes)
    if not likely:
        ids += ["version-mismatch"] if "version-mismatch" in hints else []
        ids.sort(key=lambda cause: cause not in hints or bool(silent))
    for cause in ids:
        reasons.setdefault(cause, [first.place])
    if silent:
        quiet = describe_ranks({rank.rank for rank in silent if rank.rank is not None})
        for cause in {"stalled-rank", "dead-peer"} & reasons.keys():
            reasons[cause].append(f"{quiet} did not report waiting")
    for other in _kinds(blamed.others):
        places = reasons.setdefault(other.event.sign.causes[0], [])
        places += [] if places and other.identities & first.identities else [other.place]
    if "unknown" not in sign.causes:
        reasons.pop("unknown", None)
    return [_cause(cause, [*found, hints.get(cause)], likely=cause == likely) for cause, found in reasons.items()]


def _cause(name: str, evidence: list[str | None], *, likely: bool = False) -> SuspectedCause:
    confidence = Confidence.LIKELY if likely else Confidence.POSSIBLE
    return SuspectedCause(name, *CAUSES[name], confidence, tuple(dict.fromkeys(filter(None, evidence)))[:5])


def _caveats(blamed: Blame, evidence: LogEvidence) -> Iterator[str]:
    """Yield what the logs cannot prove about the first error."""
    first = blamed.first
    if blamed.disagreement and first.role is SignRole.WAITED:
        yield "The watchdog does not name the process group, and ranks of different groups may rightly differ."
    elif first.role in SYMPTOMS:
        yield "Every error here is a symptom. The logs cannot tell what the ranks waited for, or why it did not come."
    elif first.role is SignRole.VAGUE:
        yield "The error does not say what failed, so the logs cannot tell the cause. NCCL_DEBUG=INFO would show more."
    elif first.role is SignRole.DOUBTFUL:
        yield "The logs cannot tell the cause from this warning, nor whether it stopped the job."
    elif first.role is SignRole.EXCEPTION:
        yield "The logs cannot prove that the exception ended the process; the application may have caught it."
    elif not first.event.sign.is_specific:
        yield "Several causes give this same message, and the logs cannot tell them apart."
    else:
        yield "The logs show what failed, and cannot prove why. Run the check before changing anything."
    rivals = [entry for entry in blamed.others if entry.event.file != first.event.file]
    if any(inf in (entry.seconds, first.seconds) for entry in rivals):
        yield "Not every file has times, so an error in another file may have come first."
    elif any(
        abs(entry.seconds - first.seconds) <= _CLOCK_SKEW and entry.who.host != first.who.host for entry in rivals
    ):
        yield f"Another host failed within {_CLOCK_SKEW} s, so which was first depends on their clocks."
    if len({entry.event.stamp.has_zone for entry in (first, *blamed.others) if entry.event.stamp}) > 1:
        yield "Some times name no zone, and were taken as UTC."
    if first.who.rank is None:
        yield "The logs do not tie the first error to a rank."
    if not evidence.has_nccl_lines:
        yield "No line is from NCCL's own log. Run the job with NCCL_DEBUG=INFO, and keep both stdout and stderr."


def _gaps(resolver: RankResolver, entries: list[TimelineEntry]) -> Iterator[str]:
    """Yield a warning if ranks are missing from the logs, or appear in them twice."""
    counts = Counter(rank.rank for rank in resolver.ranks)
    if missing := set(range(min(resolver.world, 10**6))) - counts.keys() - {entry.who.rank for entry in entries}:
        yield f"Nothing is known of {describe_ranks(missing)}, out of {resolver.world}; give the logs of every rank."
    if max(counts.values(), default=0) > 1:
        yield "Several processes have the same rank, so the logs hold several runs or groups. They were read as one."


def _unread(evidence: LogEvidence) -> Iterator[str]:
    """Yield what was left out while the logs were read."""
    if skipped := evidence.not_text:
        yield f"Not read, as it is not text: {skipped[0]}" + (f" and {len(skipped) - 1} more." if skipped[1:] else ".")
    if evidence.dropped_repeats:
        yield f"Lines that differ only in their numbers were skipped after {sieve.MAX_REPEATS:,} repeats."
    if evidence.full or evidence.roster.full:
        yield "There are more processes or errors than are kept; of the rest, only new kinds of error were noted."


def _one_of_each(entries: Iterable[TimelineEntry], but: TimelineEntry | None = None) -> tuple[LogLine, ...]:
    return tuple(entry.line for entry in _kinds(entries) if not but or entry.event.sign is not but.event.sign)


def _kinds(entries: Iterable[TimelineEntry]) -> list[TimelineEntry]:
    """Return the first entry with each sign."""
    firsts: dict[object, TimelineEntry] = {}
    for entry in entries:
        firsts.setdefault(entry.event.sign, entry)
    return list(firsts.values())


def _who(entries: list[TimelineEntry]) -> str:
    ranks = {entry.who.rank for entry in entries if entry.who.rank is not None}
    return describe_ranks(ranks) if ranks else entries[0].place
