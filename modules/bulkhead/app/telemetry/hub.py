"""The use cases of `bulkhead telemetry up`, `status` and `down`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from bulkhead import app
from bulkhead.app.arguments import StrPath
from bulkhead.app.context import LabContext
from bulkhead.app.repair.context import warn_of_hosts_left
from bulkhead.app.telemetry.status import StoppedTelemetry, TelemetryStatus
from bulkhead.errors import InputError
from bulkhead.telemetry.monitoring.configuration import read_webhooks


class _Place(Protocol):
    """Where a hub runs: the module `in_sandbox` or `on_aws`."""

    def start(self, lab: LabContext, *, webhooks: Path | None, yes: bool) -> Sequence[str]:
        """Start the hub and the agents, wait for the hosts to report, and return what went wrong with any."""

    def status(self, lab: LabContext) -> TelemetryStatus:
        """Return the state of the hub, which may be stopped."""

    def stop(self, lab: LabContext, *, yes: bool) -> "tuple[bool, app.telemetry.agents.Failures] | None":
        """Return whether the hub was running, and which hosts keep their agents. None means that there was no hub."""


def up(lab: LabContext, *, webhooks: StrPath | None = None, yes: bool = False) -> TelemetryStatus:
    """Start the hub, an agent on each running host, and the repair controller. This is safe to repeat.

    `webhooks` is a file with a URL on each line, to which alerts are sent. By default, it is the one given last.
    A host that gets no agent, or does not report, raises no error, so look at the result's `ok`.
    On AWS, this runs on the platform's runner, and needs confirmation.
    """
    webhooks_file = Path(webhooks).absolute() if webhooks else None
    if webhooks_file and webhooks_file.is_file() and not read_webhooks(webhooks_file):
        raise InputError(
            f"{webhooks} has no URL, so nobody would be paged; add one, or give /dev/null if that is meant"
        )
    problems = _place(lab).start(lab, webhooks=webhooks_file, yes=yes)
    found = status(lab)
    return replace(found, ok=found.ok and not problems, problems=[*found.problems, *problems])


def status(lab: LabContext) -> TelemetryStatus:
    """Return the state of each program, the consumers' lag, what was refused, and which hosts are silent."""
    return _place(lab).status(lab)


def down(lab: LabContext, *, yes: bool = False) -> StoppedTelemetry:
    """Stop the hub, its agents and the repair controller. The stream, the metrics and the archive stay."""
    if not (stopped := _place(lab).stop(lab, yes=yes)):
        return StoppedTelemetry(was_running=False)
    was_running, failures = stopped
    for name, failure in failures.items():
        lab.callbacks.warn(f"{name} keeps its agent, which spools within its bound: {failure}")
    return StoppedTelemetry(was_running, list(failures), warn_of_hosts_left(lab))


def _place(lab: LabContext) -> _Place:
    if lab.target.is_real:
        return app.telemetry.on_aws
    return app.telemetry.in_sandbox
