"""Start and stop the telemetry of a sandbox, and follow its hosts as they come and go.

Run as a module with a lab file, this follows the hosts until it is ended.
"""

import logging
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bulkhead.app.context import LabContext
from bulkhead.app.lab_hosts import LabHosts
from bulkhead.app.telemetry import agents
from bulkhead.app.telemetry import status as statuses
from bulkhead.app.telemetry.status import TelemetryStatus
from bulkhead.errors import BulkheadError, InputError
from bulkhead.fleet.instances import Instance, TenantAccounts
from bulkhead.targets.sandbox.target import SandboxTarget
from bulkhead.waiting import wait_until

_REPORT_SECONDS = 30
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2, 120

_log = logging.getLogger(__name__)


def start(lab: LabContext, *, webhooks: Path | None, yes: bool) -> list[str]:
    """Start the hub with its controllers, and give each running host an agent. This needs no confirmation."""
    sandbox = lab.require_sandbox("telemetry up")
    sandbox.require_deployed()
    sandbox.require_own()
    if not lab.spec.platform.shared_services:
        raise InputError(
            "a sandbox's hosts reach its telemetry at the platform's shared endpoints, and this lab has none; "
            "add a service to `platform.shared_services`, and run `bulkhead up`"
        )
    telemetry = sandbox.telemetry
    with telemetry.locked():
        hosts, was_running = _hosts_with_machines(lab, sandbox), telemetry.is_running()
        telemetry.start(agents.expected(hosts), *_controllers(lab), webhooks=webhooks)
        try:
            failures = _install_agents(lab, sandbox, hosts)
            telemetry.wait_until_ready()
        except BulkheadError:
            if not was_running:
                telemetry.stop()
            raise
    problems = [f"{name} has no agent: {failure}" for name, failure in failures.items()]
    if hosts and not sandbox.hosts.are_running():
        return [*problems, f"the hosts are not running; start them with `{lab.suggested_command('fleet up')}`"]
    wait_until(lambda: set(status(lab).silent_hosts or ()) <= set(failures), timeout=_REPORT_SECONDS, interval=0.3)
    return problems


def status(lab: LabContext) -> TelemetryStatus:
    telemetry = lab.require_sandbox("telemetry status").telemetry
    if not telemetry.is_running():
        return TelemetryStatus("stopped")
    return statuses.of_hub(telemetry.settings(), telemetry.programs())


def stop(lab: LabContext, *, yes: bool) -> tuple[bool, agents.Failures] | None:
    """Remove the agents from the running hosts, and stop the hub. This needs no confirmation."""
    sandbox = lab.require_sandbox("telemetry down")
    if not sandbox.telemetry.was_started():
        return None
    with sandbox.telemetry.locked():
        was_running = sandbox.telemetry.is_running()
        try:
            hosts = _hosts_with_machines(lab, sandbox) if sandbox.hosts.are_running() else []
            return was_running, agents.remove(lab, LabHosts(lab), hosts) if hosts else {}
        finally:
            sandbox.telemetry.down()


def catch_up(lab_path: Path) -> bool:
    """Bring the hub and the agents in line with the hosts, and return whether nothing is left to try again."""
    try:
        sandbox = (lab := LabContext.open(lab_path)).require_sandbox("telemetry up")
        with sandbox.telemetry.locked():
            sandbox.telemetry.expect(agents.expected(hosts := _hosts_with_machines(lab, sandbox)))
            new = [host for host in hosts if not sandbox.telemetry.has_agent(host.id)]
            failures = _install_agents(lab, sandbox, new)
    except BulkheadError as error:
        _log.warning("%s", error)
        return False
    for name, failure in failures.items():
        _log.warning("%s has no agent yet: %s", name, failure)
    return not failures


def _hosts_with_machines(lab: LabContext, sandbox: SandboxTarget) -> list[Instance]:
    """Return the instances that `fleet up` has made a machine for, whether that is running or not."""
    if not (machines := sandbox.hosts.machines()):
        return []
    accounts = TenantAccounts(lab.spec, sandbox.hosts.runner())
    return [host for tenant in lab.spec.tenants for host in accounts.instances(tenant) if host.id in machines]


def _install_agents(lab: LabContext, sandbox: SandboxTarget, hosts: Sequence[Instance]) -> agents.Failures:
    """Start an agent on each of these hosts, if they are running. One that has a current agent is left alone."""
    if not (hosts and sandbox.hosts.are_running()):
        return {}
    failures = agents.install(lab, LabHosts(lab), hosts)
    for host in hosts:
        if host.name not in failures:
            sandbox.telemetry.note_agent(host.id)
    return failures


def _controllers(lab: LabContext) -> tuple[list[str], list[str] | None, list[str]]:
    """Return the commands of the follower, of the repair controller unless it is off, and of the fabric's exporter."""
    python, path = [sys.executable, "-Pm"], str(lab.file.path.resolve())
    repair = [*python, "bulkhead", "repair", "--watch", "--lab", path]
    fabric = [*python, "bulkhead.app.fabric.exporter", path]
    return [*python, __name__, path], repair if lab.spec.repair_policy else None, fabric


def _follow(lab_path: Path) -> None:
    pause, retry_at = _SHORTEST_PAUSE, None
    for has_changed in LabContext.open(lab_path).require_sandbox("telemetry up").telemetry.host_changes():
        if has_changed or (retry_at and time.monotonic() > retry_at):
            pause = _SHORTEST_PAUSE if has_changed else min(2 * pause, _LONGEST_PAUSE)
            retry_at = None if catch_up(lab_path) else time.monotonic() + pause


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    try:
        _follow(Path(sys.argv[1]))
    except BulkheadError as error:
        sys.exit(str(error))
