"""Show who holds which GPU."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rich.text import Text

from bulkhead.app.leases.results import LeaseInfo, LeaseListing, MovedHost, ReclaimedLeases, ReleasedLease
from bulkhead.report import terminal
from bulkhead.report.terminal import printable

_STATE_STYLES = {"held": "", "waiting": "yellow", "quarantined": "bold red"}


def show_listing(listing: LeaseListing) -> None:
    terminal.table(["Host", "Devices", "State", "Owner", "Holder", "Lease", ""], _rows(listing))


def show_renewed(lease: LeaseInfo) -> None:
    terminal.say(f"{lease}, for {lease.record.ttl} s more.")


def show_released(released: ReleasedLease, lease_id: str) -> None:
    if released.freed:
        terminal.say(f"Freed {', '.join(released.freed)}.")
    else:
        terminal.say(f"There is no lease {printable(lease_id)}.")


def show_moved(moved: MovedHost) -> None:
    terminal.say(f"{moved.lease}." if moved.lease else f"No scheduler has {moved.host}.")


def show_reclaimed(reclaimed: ReclaimedLeases) -> None:
    if reclaimed.freed:
        terminal.say(printable(f"Freed {', '.join(reclaimed.freed_devices)}."))
    for lease in reclaimed.quarantined:
        terminal.styled(Text(printable(f"{lease.id} stays quarantined: {lease.reason}"), "red"))
    if not (reclaimed.freed or reclaimed.quarantined):
        terminal.say("No lease is lost.")


def _rows(listing: LeaseListing) -> Iterator[Sequence[str | Text]]:
    for host in listing.hosts:
        yield from (_lease_row(lease) for lease in listing.leases if lease.host == host.name)
        if host.free:
            devices = "all" if len(host.free) == host.gpus else " ".join(f"gpu{number}" for number in host.free)
            yield [host.name, devices, Text("free", "green")]


def _lease_row(lease: LeaseInfo) -> Sequence[str | Text]:
    time_left = (lease.expires - datetime.now(UTC)).total_seconds() if lease.expires else None
    return [
        lease.host,
        " ".join(device.partition("/")[2] or "all" for device in lease.devices),
        Text(lease.state, _STATE_STYLES[lease.state]),
        lease.owner,
        "" if lease.holder == lease.owner else printable(lease.holder),
        lease.id if lease.expires else "",
        printable(lease.reason or ("" if time_left is None else f"{terminal.duration(max(0, time_left))} left")),
    ]
