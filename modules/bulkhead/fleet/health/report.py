"""A report of nvidia-smi, in one form for its XML and its text, and for every version of its schema."""

import re
from dataclasses import dataclass, field

from bulkhead.errors import InputError

MAX_DEPTH = 16
MAX_ENTRIES = 250_000
MAX_GPUS = 256

_IGNORED = ("processes", "accounted_processes", "supported_clocks")
_ABSENT = re.compile(r"\[?(n/a|not supported|.*\bdeprecated\b.*|)\]?", re.I)


@dataclass
class Card:
    """One GPU's values, by their path in the newest XML schema, such as `ecc_mode/current_ecc`."""

    bus_id: str
    values: dict[str, str] = field(default_factory=dict)
    mig_devices: int = 0

    def put(self, path: list[str], value: str) -> None:
        """Store a value, unless it only says that the card or the driver does not offer it."""
        value = " ".join(value[:2000].split())[:200]
        if path[0] not in _IGNORED and not _ABSENT.fullmatch(value):
            key = "/".join(path).replace("clocks_throttle_", "clocks_event_").replace("clocks_event_reason_", "")
            self.values[key] = value


@dataclass
class SmiReport:
    """The values of the whole host, and those of each GPU."""

    header: dict[str, str] = field(default_factory=dict)
    cards: list[Card] = field(default_factory=list)
    damage: str | None = None  # why the rest could not be read

    def put(self, name: str, value: str) -> None:
        if name == "attached_gpus" and name in self.header:
            raise InputError("it holds more than one report; save one run of `nvidia-smi -q -x` for one host")
        self.header[name] = value.strip()[:200]

    def add_card(self, bus_id: str) -> Card:
        if len(self.cards) == MAX_GPUS:
            raise InputError(f"it lists more than {MAX_GPUS} GPUs; save one report for one host")
        self.cards.append(Card(bus_id[:200]))
        return self.cards[-1]


def check_size(depth: int, entries: int) -> None:
    """Refuse a report that is far deeper or longer than any that nvidia-smi writes."""
    if depth > MAX_DEPTH:
        raise InputError(f"it is nested more than {MAX_DEPTH} deep, which no report of nvidia-smi is")
    if entries > MAX_ENTRIES:
        raise InputError(f"it has more than {MAX_ENTRIES:,} entries, which no report of nvidia-smi has")
