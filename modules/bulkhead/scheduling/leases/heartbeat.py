"""Keeping a lease alive from a thread."""

import threading
from contextlib import suppress

from bulkhead.errors import BulkheadError
from bulkhead.scheduling.leases.model import Lease
from bulkhead.scheduling.leases.table import LeaseStore

_BEATS_IN_A_TTL = 4


class Heartbeat:
    """Renews a lease until it is stopped or the lease is lost. An outage of the table is fine until the expiry."""

    def __init__(self, table: LeaseStore, lease: Lease) -> None:
        self.lease, self.lost = lease, False
        self._table, self._stopping = table, threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _beat(self) -> None:
        while self.lease.ttl and not self._stopping.wait(self.lease.ttl / _BEATS_IN_A_TTL):
            renewed: Lease | None = self.lease
            with suppress(BulkheadError):
                renewed = self._table.renew(self.lease)
            if renewed and not renewed.is_lost:
                self.lease = renewed
            elif not self._stopping.is_set():
                self.lost = True
                return
