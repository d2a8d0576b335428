"""Sets of packets, as unions of boxes in five dimensions.

A box is a range of values in each field of a packet. For example, "TCP from 10.0.0.0/16 to port 22 anywhere" is one
box. The intersection of two boxes is one box, and their difference is at most ten, so sets of boxes are closed under
all that a firewall does.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

from bulkhead.estate.network import ALL_PORTS, ALL_PROTOCOLS, ICMP, ICMPV6, TCP, UDP
from bulkhead.estate.ranges import ALL_ADDRESSES, IPV4, IPV6, Ranges, Span, format_address, parse_address

EPHEMERAL: Span = (1024, 65535)  # Clients and NAT gateways choose their source ports from these.
LINUX_PORTS: Span = (32768, 60999)  # Linux chooses its source ports from these.
PROTOCOL_NAMES = {ICMP: "icmp", TCP: "tcp", UDP: "udp", ICMPV6: "icmpv6"}

Box = tuple[int, ...]
"""A box is a flat tuple of the first and the last value of each field, in the order of `PacketField`."""


class PacketField(IntEnum):
    """The fields of a packet. Each value is the index in a box at which that field's range starts."""

    DESTINATION = 0
    SOURCE = 2
    PROTOCOL = 4
    PORT = 6
    SOURCE_PORT = 8


# For each field, an example packet takes the first of these values that its set allows.
_DOCUMENTATION_ADDRESSES = (parse_address("198.51.100.7"), parse_address("2001:db8::7"))
_PREFERRED_VALUES = (
    _DOCUMENTATION_ADDRESSES,
    _DOCUMENTATION_ADDRESSES,
    (TCP, UDP),
    (22, 443, 8080, 8 * 256, 128 * 256),
    (49152,),
)


class Packet(NamedTuple):
    """One packet, which serves as an example in evidence."""

    destination: int
    source: int
    protocol: int
    port: int
    source_port: int

    def __str__(self) -> str:
        name = PROTOCOL_NAMES.get(self.protocol, f"protocol {self.protocol}")
        if self.protocol in (TCP, UDP):
            source, destination = format_address(self.source), format_address(self.destination)
            ends = f"{source} port {self.source_port} to {destination} port {self.port}"
            return f"{name} from {ends}"
        kind = f" type {self.port >> 8}" if self.protocol in (ICMP, ICMPV6) else ""
        return f"{name}{kind} from {format_address(self.source)} to {format_address(self.destination)}"


def box(
    destination: Span = ALL_ADDRESSES,
    source: Span = ALL_ADDRESSES,
    protocol: Span = ALL_PROTOCOLS,
    port: Span = ALL_PORTS,
    source_port: Span = ALL_PORTS,
) -> Box:
    """Return a box. A field that is not given may have any value."""
    return (*destination, *source, *protocol, *port, *source_port)


def box_contains(bounds: Box, packet: Packet) -> bool:
    """Return whether the packet lies in the box."""
    return all(bounds[2 * index] <= value <= bounds[2 * index + 1] for index, value in enumerate(packet))


@dataclass(frozen=True, slots=True)
class Packets:
    """An immutable set of packets, with `|`, `&` and `-` as for a set."""

    boxes: tuple[Box, ...] = ()
    """The boxes may overlap."""

    @classmethod
    def of(cls, boxes: Iterable[Box]) -> Self:
        """Return the union of boxes."""
        return cls(tuple(dict.fromkeys(boxes)))

    @classmethod
    def between(cls, sources: Iterable[Span], destinations: Iterable[Span] = (IPV4, IPV6)) -> Self:
        """Return every packet from these sources to those of the destinations that are of the same address family."""
        ends = list(destinations)
        return cls(
            tuple(box(to, source) for source in sources for to in ends if (source[0] < IPV6[0]) == (to[0] < IPV6[0]))
        )

    def __bool__(self) -> bool:
        return bool(self.boxes)

    def __contains__(self, packet: Packet) -> bool:
        return any(box_contains(own, packet) for own in self.boxes)

    def __or__(self, other: "Packets") -> "Packets":
        return Packets.of(self.boxes + other.boxes)

    def __and__(self, other: "Packets") -> "Packets":
        # The checker spends much of its time here, so here and in `-` the five fields are written out.
        # One box is a to j, and the other is k to u.
        return Packets.of(
            [
                (
                    a if a > k else k,
                    b if b < m else m,
                    c if c > n else n,
                    d if d < o else o,
                    e if e > p else p,
                    f if f < q else q,
                    g if g > r else r,
                    h if h < s else s,
                    i if i > t else t,
                    j if j < u else u,
                )
                for a, b, c, d, e, f, g, h, i, j in self.boxes
                for k, m, n, o, p, q, r, s, t, u in other.boxes
                if a <= m and k <= b and c <= o and n <= d and e <= q and p <= f
                if g <= s and r <= h and i <= u and t <= j
            ]
        )

    def __sub__(self, other: "Packets") -> "Packets":
        rest = self.boxes
        for hole in other.boxes:
            if not rest:
                break
            k, m, n, o, p, q, r, s, t, u = hole
            pieces: list[Box] = []
            for piece in rest:
                a, b, c, d, e, f, g, h, i, j = piece
                if a > m or k > b or c > o or n > d or e > q or p > f or g > s or r > h or i > u or t > j:
                    pieces.append(piece)
                elif a < k or b > m or c < n or d > o or e < p or f > q or g < r or h > s or i < t or j > u:
                    pieces += _subtract(piece, hole)
            rest = tuple(pieces)
        return Packets(rest)

    def values(self, field: PacketField) -> Ranges:
        """Return the values that one field has anywhere in the set."""
        return Ranges.of((own[field], own[field + 1]) for own in self.boxes)

    def where(self, field: PacketField, allowed: Ranges) -> "Packets":
        """Return the packets whose field has one of the allowed values."""
        return Packets(
            tuple(
                own[:field] + part + own[field + 2 :]
                for own in self.boxes
                for part in allowed.within((own[field], own[field + 1]))
            )
        )

    def rewritten(self, field: PacketField, values: Iterable[Span]) -> "Packets":
        """Return the packets with one field set to any of these values, as a NAT gateway sets the source."""
        return Packets.of(own[:field] + part + own[field + 2 :] for part in values for own in self.boxes)

    def freed(self, *fields: PacketField) -> "Packets":
        """Return the packets with any value at all in these fields."""
        packets, anything = self, box()
        for field in fields:
            packets = packets.rewritten(field, [(anything[field], anything[field + 1])])
        return packets

    def example(self) -> Packet:
        """Return one packet of the set, as ordinary as the set allows. The same boxes always give the same one."""

        def pick(bounds: Box) -> tuple[list[int], Packet]:
            ranks, values = [], []
            for field, usual in zip(PacketField, _PREFERRED_VALUES, strict=True):
                fitting = [value for value in usual if bounds[field] <= value <= bounds[field + 1]]
                ranks.append(usual.index(fitting[0]) if fitting else len(usual))
                values.append(fitting[0] if fitting else bounds[field])
            return ranks, Packet(*values)

        return min(map(pick, self.boxes))[1]

    def services(self) -> list[str]:
        """Return the set's protocols and ports in words, such as tcp/22."""
        found = {}
        for number in (TCP, UDP):
            ports = self.where(PacketField.PROTOCOL, Ranges(((number, number),))).values(PacketField.PORT)
            found[number] = [
                PROTOCOL_NAMES[number] + ("" if span == ALL_PORTS else f"/{_format_range(span)}") for span in ports
            ]
        others = self.values(PacketField.PROTOCOL) - Ranges(((TCP, TCP), (UDP, UDP)))
        if sum(last - first + 1 for first, last in others) == 254:
            ported = [*found[TCP], *found[UDP]]
            return ["all traffic"] if ported == ["tcp", "udp"] else [*ported, "every other protocol"]
        rest = (
            (first == last and PROTOCOL_NAMES.get(first)) or f"protocol {_format_range((first, last))}"
            for first, last in others
        )
        return [*found[TCP], *found[UDP], *rest]


EVERYTHING, NOTHING = Packets((box(),)), Packets()

_CUTTING_ORDER = tuple(
    map(
        int,
        (PacketField.PROTOCOL, PacketField.PORT, PacketField.DESTINATION, PacketField.SOURCE, PacketField.SOURCE_PORT),
    )
)


def _subtract(outer: Box, hole: Box) -> Iterator[Box]:
    """Yield the parts of `outer` that lie outside `hole`, which overlaps it.

    For each field in turn, the slices below and above the hole are cut off, and what is left is narrowed to the hole.
    """
    for field in _CUTTING_ORDER:
        (first, last), (start, end) = outer[field : field + 2], hole[field : field + 2]
        before, after = outer[:field], outer[field + 2 :]
        if first < start:
            yield (*before, first, start - 1, *after)
        if end < last:
            yield (*before, end + 1, last, *after)
        outer = (*before, max(first, start), min(last, end), *after)


def _format_range(span: Span) -> str:
    return str(span[0]) if span[0] == span[1] else f"{span[0]}-{span[1]}"
