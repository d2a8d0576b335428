"""Keep a sandbox's hosts and its tables of leases in step when the tables go back to an earlier state.

A reset is the way out of a broken sandbox, so no failure here stops one. A host refuses a second owner in any case.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from bulkhead.app.context import LabContext
from bulkhead.app.lab_hosts import LabHosts
from bulkhead.app.leases.pools import LabPools, TenantPool
from bulkhead.app.leases.results import LeaseInfo
from bulkhead.errors import BulkheadError
from bulkhead.fleet.instances import Instance
from bulkhead.progress import Progress
from bulkhead.scheduling.leases.model import Lease, now
from bulkhead.scheduling.leases.table import standing_lease


class LeasesAtReset:
    """The leases from `acquire` and `run` that a sandbox has before it is reset."""

    def __init__(self, lab: LabContext) -> None:
        self._lab, self._pools = lab, LabPools(LabHosts(lab))
        self._leases = _borrowed_leases(self._pools)
        with suppress(BulkheadError):
            self._leases += self._pools.forgotten()

    @property
    def held(self) -> list[LeaseInfo]:
        """The leases that the reset ends. After `ending`, they include those that were found only then."""
        return [LeaseInfo.of(lease) for lease in self._leases]

    @contextmanager
    def ending(self) -> Iterator[None]:
        """End these leases and their jobs, let the block reset the tables, and bring those into line with the hosts."""
        progress = self._lab.callbacks
        _end(self._pools, self._leases, progress)
        yield
        reset_at, pools = now(), LabPools(LabHosts(self._lab))  # The reset may have brought instances back.
        with suppress(BulkheadError):
            # The deployed tables may have leases of their own, and a host may not have answered before.
            late = [lease for lease in _borrowed_leases(pools) if lease.since < reset_at] + pools.forgotten()
            _end(pools, late, progress)
            known = {lease.id for lease in self._leases}
            self._leases += [lease for lease in late if lease.id not in known]
            pools.on_each_host(partial(_record_owner, progress))


@contextmanager
def ending_dropped_leases(lab: LabContext) -> Iterator[None]:
    """Let the block restore a savepoint, and end the jobs of the leases that it drops. Older leases go on."""
    before = _borrowed_leases(LabPools(LabHosts(lab))) if lab.target.hosts.are_running() else []
    yield
    if before:
        pools = LabPools(LabHosts(lab))
        kept = {lease.id for lease in _borrowed_leases(pools)}
        _end(pools, [lease for lease in before if lease.id not in kept], lab.callbacks)


def _borrowed_leases(pools: LabPools) -> list[Lease]:
    """Return the leases from `acquire` and `run`, from each table that can be read."""
    found: list[Lease] = []
    with suppress(BulkheadError):
        for pool in pools.all:
            with suppress(BulkheadError):
                found += [lease for ledger in pool.ledgers() for lease in ledger.leases if lease.is_borrowed]
    return found


def _end(pools: LabPools, leases: Sequence[Lease], progress: Progress) -> None:
    for lease in leases:
        progress.note(f"Ending the lease {lease.id} and its jobs: {lease}.")
        try:
            pool, host = pools.host(lease.host)
            reason = pool.keeper.release(host, lease)
        except BulkheadError as error:
            reason = str(error)
        if reason:
            advice = "Its devices go to nobody else until they are idle; see `bulkhead lease reclaim`"
            progress.warn(f"{lease.id} has not ended: {reason}. {advice}")


def _record_owner(progress: Progress, pool: TenantPool, host: Instance) -> None:
    """Make the table name the owner that the host itself has, since a reset moves no host."""
    with suppress(BulkheadError):
        table, state = pool.keeper.table, pool.keeper.enforcer.state(host)
        listed = lease.owner if (lease := table.survey([host.name])[0].standing) else None
        if state.is_closed:
            advice = "finish with `bulkhead fleet resume` or `bulkhead lease move`"
            progress.warn(f"{host.name} is between two owners, and takes no work; {advice}")
        elif state.is_assigned and (owner := state.owner(listed) if state.owners else None) is not listed:
            ledger = table.read(host.name)
            if owner:
                table.grant(
                    ledger, standing_lease(host.name, owner), ending=[ledger.standing] if ledger.standing else []
                )
            elif ledger.standing:
                table.end(ledger.standing)
            progress.note(f"{host.name} stays {f'with {owner}' if owner else 'free'}; `bulkhead lease move` moves it.")
