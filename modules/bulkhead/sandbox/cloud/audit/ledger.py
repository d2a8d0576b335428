"""The records that wait for delivery, and the history of those before them.

Both are plain data on one of moto's objects, so they are saved, and reset, along with the cloud.
"""

import gzip
import heapq
import json
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from moto.cloudtrail.models import cloudtrail_backends

from bulkhead.sandbox.cloud.audit import archive, selectors
from bulkhead.sandbox.cloud.audit.records import TrailRecord
from bulkhead.sandbox.cloud.call import HOME_REGION
from bulkhead.sandbox.cloud.patching import extra
from bulkhead.sandbox.credentials import MANAGEMENT_ACCOUNT_ID

_MOST_WAITING = 1000
_DELIVERY_SECONDS = 60
_HISTORY_BYTES = 2_000_000  # This limits each history, after compression.

# Reads have a history of their own, so that no number of them pushes out a change or a refusal.
_READS, _CHANGES = "reads", "changes"


def _state() -> dict[str, Any]:
    state = extra(cloudtrail_backends[MANAGEMENT_ACCOUNT_ID][HOME_REGION], "ledger_1")
    if not state:
        state |= {"count": 0, "waiting": [], "since": 0.0, "files": deque(), _READS: deque(), _CHANGES: deque()}
    return state


def add(record: TrailRecord, trails: Iterable[Any]) -> None:
    """Queue a record for delivery. A data event is kept only if a trail takes it."""
    destinations = tuple({archive.destination(trail) for trail in trails if selectors.takes(trail, record)})
    is_routine = record["readOnly"] and not any(word in record.get("errorCode", "") for word in ("Denied", "Unauth"))
    history_name = (_READS if is_routine else _CHANGES) if record["managementEvent"] else None
    if not (history_name or destinations):
        return
    state = _state()
    state["count"] += 1
    if not state["waiting"]:
        state["since"] = time.time()
    place = (record["recipientAccountId"], record["awsRegion"])
    state["waiting"].append(
        (state["count"], place, json.dumps(record, separators=(",", ":")), history_name, destinations)
    )
    if len(state["waiting"]) >= _MOST_WAITING:
        deliver()


def is_due() -> bool:
    """Return whether records have waited long enough to be delivered."""
    return bool(_state()["waiting"]) and time.time() - _state()["since"] >= _DELIVERY_SECONDS


def is_awaited_by(bucket: str) -> bool:
    """Return whether any waiting record is for this bucket."""
    return any(destination[1] == bucket for *_, destinations in _state()["waiting"] for destination in destinations)


def deliver() -> None:
    """Move the waiting records into the history, and into the buckets of their trails."""
    state = _state()
    waiting, state["waiting"] = state["waiting"], []
    batches, files = defaultdict(list), defaultdict(list)
    for number, place, text, history_name, destinations in waiting:
        if history_name:
            batches[history_name, place].append(f"{number} {text}")
        for destination in destinations:
            files[destination, place].append(text)
    for (history_name, place), lines in batches.items():
        state[history_name].append((place, gzip.compress("\n".join(lines).encode(), 5)))
    for kept in (state[_READS], state[_CHANGES]):
        size = sum(len(batch) for _, batch in kept)
        while size > _HISTORY_BYTES:
            size -= len(kept.popleft()[1])
    for (destination, (account, region)), texts in files.items():
        archive.put(destination, account, region, texts, state["files"])


def history(account: str, region: str) -> Iterator[tuple[int, str]]:
    """Yield the management events of an account in a region, newest first, each with its serial number."""
    state, here = _state(), (account, region)

    def compressed(history_name: str) -> Iterator[tuple[int, str]]:
        for batch in (batch for place, batch in reversed(state[history_name]) if place == here):
            for number, _, text in (
                line.partition(" ") for line in reversed(gzip.decompress(batch).decode().split("\n"))
            ):
                yield int(number), text

    waiting = (
        (number, text)
        for number, place, text, history_name, _ in reversed(state["waiting"])
        if history_name and place == here
    )
    return heapq.merge(waiting, compressed(_READS), compressed(_CHANGES), reverse=True)
