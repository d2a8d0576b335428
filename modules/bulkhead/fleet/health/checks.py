"""The checks that a live host and saved output share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from bulkhead.fleet.health import cards, smi
from bulkhead.fleet.health.kernel_log import KernelLog
from bulkhead.fleet.health.model import WORST_FIRST, Expected, GpuHealth, Health, HealthProblem, HealthVerdict, worst
from bulkhead.fleet.health.report import SmiReport


def assess(
    output: smi.Output, listing: str, log: KernelLog | None, expected: Expected, others: Iterable[HealthProblem] = ()
) -> Health:
    """Run every check that needs only nvidia-smi's output and the kernel log, and add the `others` to them."""
    devices = filter(None, map(cards.device_of, output.report.cards if output.report else ()))
    found = [*output.complaints, *others, *(log.problems_with(devices) if log else ())]
    if output.report:
        found += [
            *_completeness(output.report, expected.gpus),
            *_driver(output.driver_version, expected.driver_version),
        ]
    by_device: defaultdict[str | None, list[HealthProblem]] = defaultdict(list)
    for problem in found:
        by_device[problem.device].append(problem)

    layouts = smi.mig_profiles(listing)
    gpus = []
    for card in output.report.cards if output.report else ():
        uuid, device = card.values.get("uuid"), cards.device_of(card)
        own = cards.check(card, expected.mig_profiles, layouts.get(uuid or ""))
        found += own
        problems = _problems([*own, *(by_device[device] if device else ())])
        gpus.append(GpuHealth(uuid, card.values.get("product_name"), device, problems))

    uuids: dict[str | None, str | None] = {gpu.device: gpu.uuid for gpu in gpus if gpu.device}
    xids = tuple(replace(xid, uuid=xid.uuid or uuids.get(xid.device)) for xid in (log.xids if log else ()))
    notes = tuple(problem for problem in found if problem.severity is HealthVerdict.HEALTHY)
    verdict = worst(problem.severity for problem in found)
    return Health(verdict, output.driver_version, tuple(gpus), xids, _problems(found), notes)


def _problems(found: list[HealthProblem]) -> tuple[HealthProblem, ...]:
    """Drop the notes and the repeats, and put the worst problem first."""
    problems = (problem for problem in dict.fromkeys(found) if problem.severity is not HealthVerdict.HEALTHY)
    return tuple(sorted(problems, key=lambda problem: WORST_FIRST.index(problem.severity)))


def _completeness(report: SmiReport, expected: int | None) -> Iterator[HealthProblem]:
    """Check that the report is whole, and that it has as many GPUs as it should."""
    listed, stated = len(report.cards), report.header.get("attached_gpus", "")
    attached = int(stated) if stated.isdecimal() else None
    if report.damage:
        yield HealthProblem("report-damaged", HealthVerdict.UNKNOWN, f"the report {report.damage}; take it again")
        if attached is None:
            return
    elif stated and attached is None:
        yield HealthProblem("unreadable", HealthVerdict.UNKNOWN, f'the number of attached GPUs is "{stated}"')
    count = max(listed, attached or 0)
    if expected is not None and count != expected:
        yield HealthProblem(
            "gpu-count", HealthVerdict.FAILED, f"the driver's GPU count is {count}; expected {expected}"
        )
    elif count == 0:
        severity = HealthVerdict.UNKNOWN if attached is None else HealthVerdict.FAILED
        yield HealthProblem("no-gpus", severity, "the report has no GPU")
    elif listed < count and not report.damage:
        # `nvidia-smi -i N` describes one GPU and still counts them all.
        severity = HealthVerdict.HEALTHY if listed == 1 and expected is None else HealthVerdict.UNKNOWN
        yield HealthProblem("report-partial", severity, f"the report describes only {listed} of {count} attached GPUs")


def _driver(found: str | None, expected: str | None) -> Iterator[HealthProblem]:
    if expected and not found:
        yield HealthProblem(
            "driver-version", HealthVerdict.UNKNOWN, f"the report names no driver version; expected {expected}"
        )
    elif expected and found != expected:
        yield HealthProblem("driver-version", HealthVerdict.FAILED, f"the driver is {found}; expected {expected}")
