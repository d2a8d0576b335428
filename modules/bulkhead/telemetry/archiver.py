"""Write the stream's events to the archive in S3."""

import asyncio
import itertools
import logging
import shutil
import time
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import boto3
import duckdb
from filelock import FileLock, Timeout

from bulkhead.aws_client import Caller
from bulkhead.errors import BulkheadError
from bulkhead.telemetry import service, stream
from bulkhead.telemetry.archive import deferred, upkeep, writer
from bulkhead.telemetry.archive.catalogue import Partition
from bulkhead.telemetry.archive.store import Store
from bulkhead.telemetry.exposition import Registry
from bulkhead.telemetry.settings import SettingsFile

_MESSAGES_AT_ONCE = 16  # One message can hold a megabyte of a host's backlog.
_BATCH_BYTES = 32 * 2**20
_PAUSE_SECONDS = 0.1
_SECONDS_BETWEEN_ROUNDS = 3600
_ROUND_SECONDS_PER_COMMIT = 0.5
_SHARE_FOR_LATE_EVENTS = 0.5

_log = logging.getLogger(__name__)


@dataclass
class Gathered:
    """The events in hand, and the messages that they came in, each with the tenants whose events it has."""

    batch: writer.Batch = field(default_factory=writer.Batch)
    late: writer.Batch = field(default_factory=writer.Batch)
    messages: list[tuple[stream.Delivery, set[str]]] = field(default_factory=list)
    bytes: int = 0

    @property
    def is_full(self) -> bool:
        return self.bytes + self.batch.bytes + self.late.bytes >= _BATCH_BYTES


class Archiver:
    """The loop from the stream to the archive. Several may run at once, on one machine or on many."""

    def __init__(self, settings: SettingsFile, store: Store, registry: Registry) -> None:
        self._settings, self._archive, self._store = settings, settings.current().archive, store
        self._events = registry.counter("bulkhead_archiver_events_total", "Events, by what became of them.", "outcome")
        self._failures = registry.counter("bulkhead_archiver_failures_total", "Commits and upkeep that failed.")
        self._lag = registry.gauge("bulkhead_archiver_lag_seconds", "The longest wait for the latest commit.")
        self._waiting = registry.gauge("bulkhead_archiver_late", "Whether a tenant has events put aside.", "tenant")
        self._turns: dict[str, Generator[None, None, bool]] = {}  # The first tenant is the next to take a step.
        self._instance_types: dict[str, str] = {}  # It only grows: a removed host's events may still be in the stream.
        self._unvisited: list[Partition] = []
        self._swept: set[Partition] = set()
        self._next_round = 0.0

    async def run(self, consumer: stream.Consumer) -> None:
        due = time.monotonic() + self._archive.commit_seconds
        while True:
            gathered = Gathered()
            try:
                await self._gather(consumer, gathered, due)
            finally:  # What is in hand at SIGTERM need not wait for the next start.
                written, failed = await asyncio.to_thread(self._save, gathered)
                await consumer.acknowledge(message for message, tenants in gathered.messages if not tenants & failed)
            if failed and not written:
                await asyncio.sleep(self._archive.commit_seconds)
            await asyncio.to_thread(self._keep_up, written)
            # Late events take their time out of the wait for the next commit, so they do not delay it.
            due = time.monotonic() + self._archive.commit_seconds
            if not gathered.is_full:
                await asyncio.to_thread(self._commit_late, _SHARE_FOR_LATE_EVENTS * self._archive.commit_seconds)

    async def _gather(self, consumer: stream.Consumer, gathered: Gathered, due: float) -> None:
        oldest, known = time.time(), None
        due = max(due, time.monotonic() + (1 - _SHARE_FOR_LATE_EVENTS) * self._archive.commit_seconds)
        while True:
            deliveries = await consumer.fetch(_MESSAGES_AT_ONCE, min(max(due - time.monotonic(), _PAUSE_SECONDS), 1))
            if (settings := self._settings.current()) is not known:
                known = settings
                self._instance_types |= {host.instance_id: host.instance_type for host in settings.hosts}
            for delivery in deliveries:
                for event in delivery.events:
                    batch = gathered.late if event.ingest_time - event.event_time > deferred.LATE_MS else gathered.batch
                    batch.add(event, self._instance_types.get(event.source.instance_id, ""))
                    oldest = min(oldest, event.ingest_time / 1000)
                tenants = {event.source.tenant for event in delivery.events}
                gathered.messages.append((replace(delivery, events=()), tenants))
                gathered.bytes += len(delivery.message.data)
            if gathered.is_full or time.monotonic() >= due:
                break
            if deliveries and not deliveries[-1].pending:
                await asyncio.sleep(_PAUSE_SECONDS)  # Fewer and larger requests cost both ends less.
        self._lag[()] = time.time() - oldest if gathered.messages else 0

    def _save(self, gathered: Gathered) -> tuple[set[Partition], set[str]]:
        """Return the partitions that were committed, and the tenants whose events the stream must deliver again.

        What cannot be committed is put aside with the late events, so that no tenant's trouble stays in the stream.
        """
        written, aside = set(), defaultdict[str, list[bytes]](list)
        self._events["repeated",] += gathered.batch.repeats + gathered.late.repeats
        for partition, rows in gathered.batch.partitions.items():
            if self._commit(partition, rows):
                written.add(partition)
            else:
                aside[partition.tenant] += rows.values()
        for partition, rows in gathered.late.partitions.items():
            aside[partition.tenant] += rows.values()
        failed = set(aside)
        for tenant, lines in aside.items():
            with self._surviving(f"The events of {tenant} stay in the stream"):
                deferred.put_aside(self._store, tenant, lines)
                failed.remove(tenant)
        return written, failed

    def _commit(self, partition: Partition, rows: writer.Rows, begun: writer.Originals | None = None) -> bool:
        """Return whether the rows are dealt with."""
        with self._surviving(f"The events of {partition} wait"):
            if partition.date < self._first_kept():
                self._events["expired",] += len(rows)
            else:
                added = writer.add(self._store, partition, rows, begun)
                self._events["archived",] += added
                self._events["repeated",] += len(rows) - added
            return True
        return False

    def _commit_late(self, seconds: float) -> None:
        """Go on with the events that were put aside for this long. The tenants take one short step each in turn."""

        def commit(partition: Partition, rows: writer.Rows, begun: writer.Originals) -> bool:
            if is_done := self._commit(partition, rows, begun):
                self._compact(partition)
            return is_done

        deadline = time.monotonic() + seconds
        with self._surviving("The events that were put aside wait"):
            for tenant in deferred.tenants(self._store):
                self._turns.setdefault(tenant, deferred.commit_oldest(self._store, tenant, commit))
            self._waiting.update(dict.fromkeys(self._waiting, 0) | {(tenant,): 1 for tenant in self._turns})
        while self._turns:
            steps = self._turns.pop(tenant := next(iter(self._turns)))
            with self._surviving(f"The events of {tenant} that were put aside wait"):
                try:
                    next(steps)
                    self._turns[tenant] = steps
                except StopIteration as end:
                    if end.value:
                        self._turns[tenant] = deferred.commit_oldest(self._store, tenant, commit)
            if time.monotonic() >= deadline:
                break

    def _compact(self, partition: Partition) -> None:
        with self._surviving(f"{partition} was not compacted"):
            upkeep.compact(self._store, partition)
            if partition not in self._swept:  # What a killed archiver had uploaded is garbage from this commit on.
                self._store.sweep(self._store.snapshot(partition))
                self._swept.add(partition)

    def _keep_up(self, written: set[Partition]) -> None:
        """Compact what was just written, and go on with a round of all the partitions, a little at a time."""
        for partition in written:
            self._compact(partition)
        if not self._unvisited and time.monotonic() >= self._next_round:
            with self._surviving("The archive's upkeep is put off"):
                self._unvisited = self._store.partitions(self._first_kept())
                self._next_round = time.monotonic() + _SECONDS_BETWEEN_ROUNDS
                upkeep.expire(self._store, self._first_kept())
        deadline = time.monotonic() + _ROUND_SECONDS_PER_COMMIT
        while self._unvisited and time.monotonic() < deadline:
            with self._surviving(f"{(partition := self._unvisited.pop())} was not tidied"):
                upkeep.compact(self._store, partition, is_closed=partition.date < datetime.now(UTC).date())
                self._store.sweep(self._store.snapshot(partition))
        self._store.trim_cache()

    def _first_kept(self) -> date:
        return datetime.now(UTC).date() - timedelta(days=self._archive.retention_days)

    @contextmanager
    def _surviving(self, consequence: str) -> Iterator[None]:
        """Log a failure and go on, so that the trouble of one partition does not hold up the others."""
        try:
            yield
        except (BulkheadError, OSError, duckdb.Error) as error:
            self._failures[()] += 1
            _log.error("%s: %s", consequence, error)


@contextmanager
def _own_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty folder that no other running archiver has. That of a killed one is used again."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count():
        try:
            held = FileLock(parent / f"{number}.lock").acquire(blocking=False)
        except Timeout:
            continue
        with held:
            shutil.rmtree(folder := parent / str(number), ignore_errors=True)
            yield folder
        return


async def main(settings_file: SettingsFile) -> None:
    settings, registry = settings_file.current(), Registry()
    if not settings.archive.bucket:
        raise BulkheadError(f"{settings_file.path}: archive.bucket is empty; name the archive's bucket there")
    caller = Caller(boto3.Session(), settings.archive.region).impatient()
    with _own_folder(settings.folder / "archiver") as folder:
        archiver = Archiver(settings_file, Store(caller, settings.archive.bucket, folder, small=True), registry)
        served = registry.served(settings.addresses.archiver_metrics)
        async with served, stream.connect(settings) as connection, connection.trimmed():
            await archiver.run(connection.consumer("archiver", ack_wait=3 * settings.archive.commit_seconds))


if __name__ == "__main__":
    service.run(main, __doc__)
