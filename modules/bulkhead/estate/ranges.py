"""Sets of addresses, as ranges of integers.

IPv6 addresses are numbered after IPv4's on the same line, so one set can hold both families and no operation needs to
know which it has. The same types serve for ports and protocols.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network, summarize_address_range
from operator import itemgetter
from typing import Generic, Self, TypeVar

Span = tuple[int, int]
"""A span is the first and the last value of a range, both included."""

IPV4: Span = (0, 2**32 - 1)
IPV6: Span = (2**32, 2**32 + 2**128 - 1)
ALL_ADDRESSES: Span = (IPV4[0], IPV6[1])

T = TypeVar("T")


def parse_address(text: str) -> int:
    """Return the number of an IPv4 or IPv6 address. Raise ValueError if the text is neither."""
    parsed = ip_address(text.strip())
    return int(parsed) + (IPV6[0] if parsed.version == 6 else 0)


@lru_cache(maxsize=4096)
def parse_cidr(cidr: str) -> Span:
    """Return the span of a CIDR block. Any host bits are ignored."""
    network = ip_network(cidr.strip(), strict=False)
    first = int(network.network_address) + (IPV6[0] if network.version == 6 else 0)
    return first, first + network.num_addresses - 1


def format_address(number: int) -> str:
    """Return an address in its usual notation."""
    return str(_to_ip_address(number))


def prefixes(bounds: Span) -> list[Span]:
    """Return the fewest CIDR blocks that make up a span of one address family."""
    return [
        parse_cidr(str(block))
        for block in summarize_address_range(_to_ip_address(bounds[0]), _to_ip_address(bounds[1]))
    ]


def format_span(bounds: Span) -> str:
    """Return a span as a CIDR block if it is one, and otherwise as its first and last address."""
    if bounds[0] < IPV6[0] <= bounds[1]:
        return "any address"
    first, *others = summarize_address_range(_to_ip_address(bounds[0]), _to_ip_address(bounds[1]))
    return f"{format_address(bounds[0])}-{format_address(bounds[1])}" if others else str(first)


def _to_ip_address(number: int) -> IPv4Address | IPv6Address:
    return IPv4Address(number) if number < IPV6[0] else IPv6Address(number - IPV6[0])


@dataclass(frozen=True, slots=True)
class Ranges:
    """An immutable set of integers, with `|`, `&` and `-` as for a set. Iterating gives its spans."""

    spans: tuple[Span, ...] = ()
    """The spans are in order, and no two overlap or touch."""

    @classmethod
    def of(cls, spans: Iterable[Span]) -> Self:
        """Return the union of spans, which may overlap and be in any order."""
        joined: list[Span] = []
        for first, last in sorted(spans):
            if joined and first <= joined[-1][1] + 1:
                joined[-1] = (joined[-1][0], max(last, joined[-1][1]))
            else:
                joined.append((first, last))
        return cls(tuple(joined))

    @classmethod
    def parse(cls, cidrs: Iterable[str]) -> Self:
        """Return the union of CIDR blocks."""
        return cls.of(map(parse_cidr, cidrs))

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __iter__(self) -> Iterator[Span]:
        return iter(self.spans)

    def __contains__(self, number: int) -> bool:
        return any(self.within((number, number)))

    def __or__(self, other: "Ranges") -> "Ranges":
        return Ranges.of(self.spans + other.spans)

    def __and__(self, other: "Ranges") -> "Ranges":
        few, many = sorted((self, other), key=lambda ranges: len(ranges.spans))
        return Ranges(tuple(part for bounds in few for part in many.within(bounds)))

    def __sub__(self, other: "Ranges") -> "Ranges":
        rest = []
        for first, last in self:
            for start, end in other.within((first, last)):
                if first < start:
                    rest.append((first, start - 1))
                first = end + 1
            if first <= last:
                rest.append((first, last))
        return Ranges(tuple(rest))

    def __str__(self) -> str:
        return ", ".join(map(format_span, self.spans))

    def within(self, bounds: Span) -> Iterator[Span]:
        """Yield the parts of the set that lie within `bounds`."""
        for index in range(bisect_left(self.spans, bounds[0], key=itemgetter(1)), len(self.spans)):
            first, last = self.spans[index]
            if first > bounds[1]:
                return
            yield max(first, bounds[0]), min(last, bounds[1])


class PrefixTable(Generic[T]):
    """A longest-prefix-match table, such as a route table. Of two equal prefixes, the later one wins."""

    def __init__(self, entries: Iterable[tuple[Span, T]]) -> None:
        self._parts: list[tuple[int, int, T | None]] = [(*IPV4, None), (*IPV6, None)]
        for (first, last), value in sorted(entries, key=lambda entry: entry[0][0] - entry[0][1]):
            index = bisect_left(self._parts, first, key=itemgetter(1))
            start, end, outer = self._parts[index]  # Prefixes nest, so a longer one lies inside a single part.
            pieces = ((start, first - 1, outer), (first, last, value), (last + 1, end, outer))
            self._parts[index : index + 1] = [piece for piece in pieces if piece[0] <= piece[1]]

    def split(self, bounds: Span) -> Iterator[tuple[Span, T | None]]:
        """Cut `bounds` into pieces, and yield each with the value that it matches, or with None."""
        for index in range(bisect_left(self._parts, bounds[0], key=itemgetter(1)), len(self._parts)):
            first, last, value = self._parts[index]
            if first > bounds[1]:
                return
            yield (max(first, bounds[0]), min(last, bounds[1])), value


_UNROUTED = (
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "224.0.0.0/3",
)
INTERNET = (Ranges((IPV4,)) - Ranges.parse(_UNROUTED)) | Ranges.parse(["2000::/3"])
"""These are the addresses that the internet routes."""
