"""Who has a lab's hosts out of service, in all its tenants, for a command that must share the bounds with them."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from filelock import FileLock, Timeout

from bulkhead.app.context import LabContext
from bulkhead.app.lab_hosts import LabHosts
from bulkhead.app.leases.pools import lease_table
from bulkhead.errors import BulkheadError
from bulkhead.fleet.instances import Instance
from bulkhead.fleet.turns import OtherWork
from bulkhead.repair import sharing
from bulkhead.repair.hosts import ownership
from bulkhead.repair.model import Ownership


class LabOwners:
    """The leases on all of a lab's hosts. A tenant that cannot be read is left out, so that it stops no other."""

    def __init__(self, hosts: LabHosts) -> None:
        """`hosts` may be those of only some tenants."""
        self._hosts, self._lab = hosts, hosts.lab
        self.unread = set[str]()
        """The tenants that have been left out."""

    @cached_property
    def fleet(self) -> Sequence[Instance]:
        census = self._hosts.tenancies.census()
        for tenant, cause in census.unlisted.items():
            self._leave_out(tenant, cause)
        return census.hosts

    def read(self) -> Mapping[str, Ownership]:
        """Return who has each host now."""
        owners: dict[str, Ownership] = {}
        for tenant in self._lab.spec.tenants:
            if names := [host.name for host in self.fleet if host.tenant == tenant.name]:
                try:
                    ledgers = lease_table(self._hosts, tenant, ()).survey(names)
                    owners |= {ledger.host: ownership(ledger) for ledger in ledgers}
                except BulkheadError as error:
                    self._leave_out(tenant.name, str(error))
        return owners

    def turn(self, rollout: str | None = None) -> AbstractContextManager[OtherWork]:
        """Give a rollout its turn. One that is only being planned has no ID."""
        lab = self._lab
        journals = lab.target.hosts.journals
        return sharing.rollout_turn(journals, rollout, self.fleet, self.read(), lambda: has_controller(lab))

    def _leave_out(self, tenant: str, cause: str) -> None:
        if tenant not in self.unread:
            self.unread.add(tenant)
            self._lab.callbacks.warn(f"It is not known which hosts of {tenant} are out of service: {cause}")


def has_controller(lab: LabContext) -> bool:
    """Return whether a repair controller is running on this machine."""
    if not lab.target.project.home.exists():
        return False
    try:
        with controller_lock(lab).acquire(timeout=0.2):
            return False
    except Timeout:
        return True


def controller_lock(lab: LabContext) -> FileLock:
    """Return the lock that the lab's one repair controller holds."""
    lab.target.project.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileLock(lab.target.project.home / "repair.lock")
