"""Take GPU hosts out of service before a deployment stops them, and return them afterwards."""

import signal
from collections.abc import Collection, Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property

from bulkhead.app.context import LabContext
from bulkhead.app.deployed_hosts import RUNNING, DeployedHost, instance_states
from bulkhead.app.host_turns import LabOwners
from bulkhead.app.lab_hosts import LabHosts
from bulkhead.app.leases.pools import LabPools, TenantPool, handovers_of
from bulkhead.app.leases.requests import default_holder
from bulkhead.errors import BulkheadError
from bulkhead.fleet import waves
from bulkhead.fleet.instances import Instance, role_filters
from bulkhead.fleet.waves import Wave
from bulkhead.scheduling.handover import Handover
from bulkhead.scheduling.leases.enforcer import NullEnforcer
from bulkhead.scheduling.leases.keeper import LeaseKeeper
from bulkhead.signals import interrupted_by
from bulkhead.waiting import wait_until

_BOOT_SECONDS = 900  # The largest instances take several minutes to start.
_HOSTS_ASKED_AT_ONCE = 16
_ROOM_PAUSE = 5


class Drains:
    """Drains a lab's hosts from the platform's runner, for a command that is about to stop some of them."""

    def __init__(self, lab: LabContext, command: str) -> None:
        self._lab, self._hosts, self._policy = lab, LabHosts(lab), lab.spec.fleet
        self._holder = f"bulkhead {command} by {default_holder()}"
        self._owners, self._changed = LabOwners(self._hosts), set[str]()

    @cached_property
    def _by_id(self) -> dict[str, tuple[TenantPool, Instance]]:
        return {host.id: (pool, host) for pool, host in LabPools(self._hosts).hosts.values()}

    def waves(self, hosts: Sequence[DeployedHost]) -> list[list[DeployedHost]]:
        """Split hosts that are in service into waves within the fleet's bounds. Refuse if they cannot be drained."""
        if not hosts:
            return []
        down = self._require_drainable(hosts)
        if not self._lab.target.hosts.exist():
            return [list(hosts)]  # In a sandbox with no hosts, only their leases have to be waited for.
        down |= self._out_by_leases()[0]
        left = {host.id: host for host in hosts}
        planned = [[left.pop(host_id) for host_id in wave.hosts] for wave in self._plan(set(left), down)]
        if left:
            raise refusal(list(left.values()), self._no_room(down))
        return planned

    def await_room(self, wave: Sequence[DeployedHost]) -> None:
        """Refuse a wave that no longer fits the bounds, as other hosts have gone since it was planned.

        Where another command is at work on those hosts, wait for it first.
        """
        ids, down, awaited = {host.id for host in wave}, set[str](), set[str]()

        def fits() -> bool:
            return {*next(self._plan(ids, down, at_once=True), Wave(())).hosts} == ids

        def is_settled() -> bool:
            nonlocal down, awaited
            in_repair, at_work = self._out_by_leases()
            # The inventory still has a replaced host's old instance, which does not answer.
            down = (self._down(()) - self._changed) | in_repair | at_work
            if fits() or not at_work:
                return True
            if at_work != awaited:
                self._lab.callbacks.note(f"Waiting for other work, as {self._no_room(down)}.")
            awaited = at_work
            return False

        if self._lab.target.hosts.exist():
            wait_until(is_settled, timeout=self._policy.timeout_seconds, interval=_ROOM_PAUSE)
            if not fits():
                raise BulkheadError(f"{self._no_room(down)}; run this again, and it plans its waves around them")
        self._changed |= ids

    def _plan(self, pending: Set[str], down: Set[str], *, at_once: bool = False) -> Iterator[Wave]:
        fleet = [
            waves.WaveHost(host.id, host.tenant, host.zone, f"{host.tenant} {host.type}", host.region)
            for host in self._hosts.instances
        ]
        limits = waves.limits(fleet, self._policy.max_unavailable, self._policy.zone_bound)
        proven, after = ({host.kind for host in fleet}, len(pending)) if at_once else ((), 0)
        return waves.plan(fleet, pending, down, limits, proven=proven, after=after)

    def _out_by_leases(self) -> tuple[set[str], set[str]]:
        """Return the IDs of the hosts that repair holds, and of those on which another command is at work."""
        owners = self._owners.read()
        known = {host.id: owners[host.name] for host in self._hosts.instances if host.name in owners}
        in_repair = {host_id for host_id, owner in known.items() if owner.is_ours}
        return in_repair, {host_id for host_id, owner in known.items() if owner.is_in_hand}

    def _no_room(self, down: Set[str]) -> str:
        named = ", ".join(sorted(self._by_id[host_id][1].name for host_id in down))
        return f"the fleet's bounds have no room while {named} are out of service"

    @contextmanager
    def for_good(self, hosts: Sequence[DeployedHost], seconds: int) -> Iterator[None]:
        """Drain all of these hosts at once, so that the block can stop them. Each has `seconds` to become idle."""
        if hosts:
            self._require_drainable(hosts)
        with self._drained(hosts, seconds, for_good=True):
            yield

    def out_of_service(self, wave: Sequence[DeployedHost]) -> AbstractContextManager[None]:
        """Hold these hosts under maintenance leases. This waits for their leases and their jobs, and kills nothing.

        A host that was healthy and does not come back healthy stays quarantined, and then this raises an error.
        """
        return self._drained(wave, self._policy.timeout_seconds, for_good=False)

    def _require_drainable(self, wanted: Sequence[DeployedHost]) -> set[str]:
        """Refuse if a wanted host does not answer, and return the IDs of all hosts that are out of service already."""
        try:
            if missing := {host.id for host in wanted} - self._by_id.keys():
                raise BulkheadError(f"the lab's inventory has no {min(missing)}")
            return self._down({host.id for host in wanted})
        except BulkheadError as error:
            raise refusal(wanted, f"they cannot be drained from here ({error})") from None

    def _down(self, must_answer: Collection[str]) -> set[str]:
        def is_down(pool: TenantPool, host: Instance) -> bool:
            try:
                report = pool.keeper.enforcer.report(host)
            except BulkheadError:
                if host.id in must_answer:
                    raise
                return True
            return bool(report and (report.drained or report.in_maintenance or report.health_failure(None)))

        with ThreadPoolExecutor(_HOSTS_ASKED_AT_ONCE) as threads:
            answers = threads.map(lambda pair: is_down(*pair), self._by_id.values())
            return {host_id for host_id, down in zip(self._by_id, answers, strict=True) if down}

    @contextmanager
    def _drained(self, wave: Sequence[DeployedHost], seconds: int, *, for_good: bool) -> Iterator[None]:
        hosts = [self._by_id[host.id] for host in wave]
        handovers = handovers_of(hosts, self._holder)
        healthy, taken = {host.id for pool, host in hosts if not _sickness(pool, host)}, []
        ended = False
        try:
            with interrupted_by(signal.SIGTERM):
                for pool, host in hosts:
                    self._lab.callbacks.note(f"Draining {host.name}, and waiting for its leases.")
                    taken.append((pool, host))
                    try:
                        handovers[host.site].take(host, seconds)
                    except BulkheadError as error:
                        cause = f"{host.name} could not be drained, and was left as it is: {error}"
                        raise BulkheadError(cause) from None
                yield
                ended = for_good  # A Spot host cannot be stopped, and must get no work while it runs on.
        finally:
            failures = []
            for pool, host in taken:
                try:
                    state = None if ended else self._state(pool, host)
                    state = None if for_good and state != "running" else state
                    self._return(pool, handovers[host.site], host, state, was_healthy=host.id in healthy)
                except BulkheadError as error:
                    failures.append(f"{host.name} stays out of service, as {error}")
            for handover in handovers.values():
                handover.abandon("it did not come back in good health from a deployment")
        if failures:
            raise BulkheadError(f"{'; '.join(failures)}. `bulkhead fleet rollout` configures it again and returns it")

    def _state(self, pool: TenantPool, host: Instance) -> str | None:
        caller = self._hosts.tenancies.caller(pool.tenant, host.region)
        return instance_states(caller, role_filters("gpu-host")).get(host.id)

    def _return(
        self, pool: TenantPool, handover: Handover, host: Instance, state: str | None, *, was_healthy: bool
    ) -> None:
        """Give a host back to its owner once it is fit to serve. `state` is its instance's, or None if it is gone."""
        if state is None:
            # A host that is gone cannot be opened. The table still has to say who gets the next host of its name.
            handover = replace(handover, keeper=LeaseKeeper(handover.keeper.table, NullEnforcer()), schedulers={})
        elif state not in RUNNING:
            raise BulkheadError(f"its instance is {state}")
        else:
            self._wait_for_health(pool, host, was_healthy=was_healthy)
            if not was_healthy and handover.restore_cordon(host):
                return
        handover.give_back(host)

    def _wait_for_health(self, pool: TenantPool, host: Instance, *, was_healthy: bool) -> None:
        """Wait until a host answers and, if it was healthy before, passes the health gate."""
        problem = None

        def is_back() -> bool:
            nonlocal problem
            try:
                sickness = _sickness(pool, host)
                problem = f"it fails the health gate: {sickness}" if sickness and was_healthy else None
            except BulkheadError as error:
                problem = str(error)
            return problem is None

        if not wait_until(is_back, timeout=min(_BOOT_SECONDS, self._policy.timeout_seconds), interval=1):
            raise BulkheadError(problem)


def _sickness(pool: TenantPool, host: Instance) -> str | None:
    report = pool.keeper.enforcer.report(host)
    return report.health_failure(None) if report else None


def refusal(hosts: Sequence[DeployedHost], cause: str) -> BulkheadError:
    """Return the error for a deployment that would stop these hosts and cannot drain them."""
    return BulkheadError(
        f"this would stop {', '.join(host.name for host in hosts)}, and {cause}. Nothing was changed. "
        "Run `bulkhead lease move HOST --to maintenance` for each, on AWS from the runner, and then this again. "
        "The instance of a host that no longer answers can be stopped instead"
    )
