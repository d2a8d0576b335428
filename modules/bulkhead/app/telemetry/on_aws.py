"""Start and stop the telemetry of a lab on AWS, from its runner, and follow its hosts as they come and go.

Run as a module with a lab file, this follows the hosts until it is ended.
"""

import logging
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bulkhead import folders
from bulkhead.app.context import LabContext
from bulkhead.app.lab_hosts import LabHosts
from bulkhead.app.telemetry import agents
from bulkhead.app.telemetry import status as statuses
from bulkhead.app.telemetry.status import TelemetryStatus
from bulkhead.errors import BulkheadError
from bulkhead.fleet.instances import Census, Instance
from bulkhead.targets.aws.telemetry import AwsTelemetry
from bulkhead.telemetry.settings import ExpectedHost
from bulkhead.waiting import wait_until

_REPORT_SECONDS = 90
_PASS_SECONDS = 30
_RETRY_SECONDS = 300

_log = logging.getLogger(__name__)


def start(lab: LabContext, *, webhooks: Path | None, yes: bool) -> list[str]:
    """Configure the hub, start the follower and the repair controller on the runner, and give each host an agent."""
    (telemetry := _facet(lab)).require_runner()
    repairs = ", and starts a controller that drains and reboots those that fail" if lab.spec.repair_policy else ""
    lab.confirm(f"configures the telemetry hub, installs an agent on every GPU host{repairs}", yes=yes)
    with telemetry.locked():
        census, earlier = LabHosts(lab).tenancies.census(), telemetry.settings().hosts if telemetry.is_running() else ()
        telemetry.start(_expected(census, earlier), webhooks=webhooks)
        telemetry.run_controllers(_controllers(lab))
        failures = _by_tenant(lab, census.hosts, agents.install)

    def all_report() -> bool:
        silent = _silent_hosts(telemetry)
        return silent is not None and silent <= failures.keys()

    wait_until(all_report, timeout=_REPORT_SECONDS, interval=1)
    return [*census.problems, *(f"{name} has no agent: {failure}" for name, failure in failures.items())]


def status(lab: LabContext) -> TelemetryStatus:
    (telemetry := _facet(lab)).require_runner()
    if not telemetry.is_running():
        return TelemetryStatus("stopped")
    return statuses.of_hub(telemetry.settings(), telemetry.programs())


def stop(lab: LabContext, *, yes: bool) -> tuple[bool, agents.Failures]:
    """Stop the controllers, remove the agents and stop the hub. A first `up` that failed half way is undone too."""
    telemetry = _facet(lab)
    if not (was_running := telemetry.is_running()):
        telemetry.require_runner()
    lab.confirm("stops all alerts and repairs, and removes the agent from every GPU host", yes=yes)
    with telemetry.locked():
        telemetry.run_controllers({})
        census = LabHosts(lab).tenancies.census()
        failures = _by_tenant(lab, census.hosts, agents.remove)
        telemetry.down()
    for problem in census.problems:
        lab.callbacks.warn(problem)
    return was_running, failures


def catch_up(lab: LabContext, tried: Mapping[str, float], now: float) -> dict[str, float]:
    """Tell the hub which hosts there are, and enrol each silent one, which may be new or have an expired certificate.

    `tried` says when each silent instance was last tried. The result says the same for the next pass.
    """
    telemetry = _facet(lab)
    with telemetry.locked():
        census = LabHosts(lab).tenancies.census()
        telemetry.expect(_expected(census, telemetry.settings().hosts))
        silent = _silent_hosts(telemetry) or ()
        recent = {instance: when for instance, when in tried.items() if now - when < _RETRY_SECONDS}
        due = [host for host in census.hosts if host.name in silent and host.id not in recent]
        failures = _by_tenant(lab, due, agents.install)
    for problem in (*census.problems, *(f"{name} has no agent yet: {cause}" for name, cause in failures.items())):
        _log.warning("%s", problem)
    return recent | {host.id: now for host in due}


def _expected(census: Census, earlier: Sequence[ExpectedHost]) -> list[ExpectedHost]:
    """Return the hosts that the hub should expect. A tenant that could not be listed keeps those that it had."""
    return [*agents.expected(census.hosts), *(host for host in earlier if host.tenant in census.unlisted)]


def _silent_hosts(telemetry: AwsTelemetry) -> set[str] | None:
    silent = statuses.of_hub(telemetry.settings(), ()).silent_hosts
    return None if silent is None else set(silent)


def _by_tenant(
    lab: LabContext,
    hosts: Sequence[Instance],
    act: Callable[[LabContext, LabHosts, Sequence[Instance]], agents.Failures],
) -> agents.Failures:
    failures: agents.Failures = {}
    for tenant in dict.fromkeys(host.tenant for host in hosts):
        own = [host for host in hosts if host.tenant == tenant]
        try:
            failures |= act(lab, LabHosts(lab, [tenant]), own)
        except BulkheadError as error:
            failures |= {host.name: str(error) for host in own}
    return failures


def _controllers(lab: LabContext) -> dict[str, list[str]]:
    """Return the commands of the follower and, if the lab has `repair`, of its controller."""
    places = [f"BULKHEAD_HOME={folders.home()}", f"BULKHEAD_CACHE={folders.cache()}", f"PATH={os.environ['PATH']}"]
    python, path = ["/usr/bin/env", *places, sys.executable, "-Pm"], str(lab.file.path.absolute())
    repair = {"repair": [*python, "bulkhead", "repair", "--watch", "--lab", path]}
    return {"follower": [*python, __name__, path], **(repair if lab.spec.repair_policy else {})}


def _facet(lab: LabContext) -> AwsTelemetry:
    telemetry = lab.target.telemetry
    assert isinstance(telemetry, AwsTelemetry), "only a lab on AWS is sent here"
    return telemetry


def _follow(lab_path: Path) -> None:
    tried: dict[str, float] = {}
    while True:
        try:  # The lab file is read each time, as it may have a new tenant.
            tried = catch_up(LabContext.open(lab_path), tried, time.monotonic())
        except BulkheadError as error:
            _log.warning("%s", error)
        time.sleep(_PASS_SECONDS)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    _follow(Path(sys.argv[1]))
