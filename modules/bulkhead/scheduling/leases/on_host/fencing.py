"""What a host remembers of leases, whatever becomes of the table."""

import fcntl
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
FOLDER = Path("/var/lib/bulkhead")

Device = Sequence[int]


class HostRefusedError(Exception):
    """The host has another owner."""


class StaleTokenError(HostRefusedError):
    """The token's lease has ended, and the host has fenced it."""


def overlap(one: Device, other: Device) -> bool:
    return list(one[: len(other)]) == list(other[: len(one)])


class FencingTokens:
    """The content of `gate.json`, which says which tokens may use which devices."""

    def __init__(self, floors: list[list[Any]], admitted: list[list[Any]], claims: dict[str, dict[str, str]]) -> None:
        self.floors = floors
        """Each entry is a device and its floor, which is the lowest token that may use any part of it."""
        self.admitted = admitted
        """Each entry is a token that may have processes here, and its devices."""
        self.claims = claims
        """The owner and the holder of an admitted token, and the boot in which it was last used, where known."""

    @classmethod
    @contextmanager
    def locked(cls, folder: Path) -> Iterator["FencingTokens"]:
        """Read the file under an exclusive lock, and write it back when the block ends."""
        folder.mkdir(mode=0o755, parents=True, exist_ok=True)
        with os.fdopen(os.open(folder / "gate.lock", os.O_WRONLY | os.O_CREAT, 0o600), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            path = folder / "gate.json"
            try:
                kept = json.loads(path.read_text() if path.exists() else '{"format": 1, "floors": [], "admitted": []}')
                if kept["format"] > FORMAT_VERSION:
                    sys.exit(f"{path} was written by a newer Bulkhead; upgrade bulkhead-lab")
                tokens = cls(kept["floors"], kept["admitted"], kept.get("claims", {}))
            except (KeyError, TypeError, ValueError):
                sys.exit(f"{path} is damaged; once the host is idle, delete it")
            try:
                yield tokens
            finally:
                with path.with_suffix(".new").open("w") as draft:
                    fields = {"floors": tokens.floors, "admitted": tokens.admitted, "claims": tokens.claims}
                    json.dump({"format": FORMAT_VERSION, **fields}, draft)
                    draft.flush()
                    os.fsync(draft.fileno())
                path.with_suffix(".new").replace(path)

    def is_stale(self, token: int, devices: Sequence[Device]) -> bool:
        return any(floor > token and overlap(at, device) for at, floor in self.floors for device in devices)

    def raise_floor(self, devices: Sequence[Device], floor: int) -> None:
        """Shut out the tokens below `floor` on these devices. A floor never goes down."""
        for device in map(list, devices):
            kept = [[at, old] for at, old in self.floors if old > floor or at[: len(device)] != device]
            self.floors = kept if any(at == device for at, _ in kept) else [*kept, [device, floor]]

    def require_fresh(self, token: int, devices: Sequence[Device]) -> None:
        if self.is_stale(token, devices):
            raise StaleTokenError(f"the token {token} is stale: its lease has ended, and the host has fenced it")

    def admit(self, token: int, devices: Sequence[Device]) -> None:
        """Refuse a stale token. For any other, shut out the tokens below it."""
        self.require_fresh(token, devices)
        self.raise_floor(devices, token)

    def admitted_on(self, devices: Sequence[Device]) -> dict[int, list[Device]]:
        """Return the admitted tokens that have any part of these devices, each with all its own devices."""
        return {
            token: held for token, held in self.admitted if any(overlap(one, two) for one in held for two in devices)
        }

    def record(self, token: int, devices: Sequence[Device], claim: dict[str, str]) -> None:
        self.forget(token)
        self.admitted.append([token, devices])
        self.claims[str(token)] = claim

    def forget(self, token: int) -> None:
        self.admitted = [entry for entry in self.admitted if entry[0] != token]
        self.claims.pop(str(token), None)
