"""What becomes of a set of packets.

NAT gateways, load balancers and internet gateways rewrite packets, so a journey is cut into legs at each of them, and
each leg has its own set of packets. When a later leg turns out to carry only some of its packets, that is carried back
to the leg before, so that the first leg always says which of the sender's packets met this fate.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from bulkhead.estate.network import Interface
from bulkhead.isolation.network.hops import Hop
from bulkhead.isolation.network.packets import EVERYTHING, PacketField, Packets
from bulkhead.isolation.network.routing import RoutePath
from bulkhead.isolation.steps import EvidenceStep


class Fate(Enum):
    """How a journey ends."""

    ANSWERED = auto()
    """The packets arrive, and their replies get back."""
    UNANSWERED = auto()
    """The packets arrive, but their replies are lost."""
    RELAYED = auto()
    """The packets arrive at something that passes them on. Other outcomes say what follows."""
    UNDECIDED = auto()
    DROPPED = auto()


@dataclass(frozen=True, slots=True)
class Leg:
    """A stretch of a journey on which nothing rewrites the packets."""

    hops: Sequence[Hop]
    packets: Packets
    reply: bool = False


@dataclass(frozen=True, slots=True)
class PacketOutcome:
    """A set of packets that all take the same way and meet the same fate."""

    fate: Fate
    legs: tuple[Leg, ...]
    end: Interface | None = None
    """This is where the packets arrived, or None if they did not arrive at an interface of the estate."""
    path: RoutePath | None = None
    """This is the route of the last leg out, for packets that did not arrive at an interface."""

    @property
    def packets(self) -> Packets:
        """Return the packets as they were sent."""
        return self.legs[0].packets

    @property
    def arrived(self) -> Packets:
        """Return the packets as they were on the last leg out."""
        return next(leg for leg in reversed(self.legs) if not leg.reply).packets

    def after(self, hops: Sequence[Hop], packets: Packets, rewritten: Sequence[PacketField]) -> "PacketOutcome":
        """Return the outcome with a new first leg, at whose end the fields `rewritten` were rewritten."""
        first = Leg(hops, packets & self.packets.freed(*rewritten))
        return PacketOutcome(self.fate, (first, *self.legs), self.end, self.path)

    def with_replies(self, hops: Sequence[Hop], packets: Packets) -> Iterator["PacketOutcome"]:
        """Send the replies to some of the first leg's packets back through these hops, and yield the outcomes."""
        if self.fate is not Fate.ANSWERED:
            yield self
            return
        kept = packets
        for hop in hops:
            kept = kept if hop.passes is EVERYTHING else kept & hop.passes
        results = [(Fate.ANSWERED, Leg(hops, kept))] if kept else []
        for lost in sift(packets - kept, hops, losses=True):
            results.append((Fate.UNANSWERED if lost.fate is Fate.DROPPED else lost.fate, lost.legs[0]))
        for fate, back in results:
            legs = (Leg(self.legs[0].hops, back.packets), *self.legs[1:], Leg(back.hops, back.packets, reply=True))
            yield PacketOutcome(fate, legs, self.end, self.path)

    def only(self, arrived: Packets) -> "PacketOutcome":
        """Return the outcome for just these of its packets. If any were rewritten on the way, return it unchanged."""
        if sum(not leg.reply for leg in self.legs) > 1:
            return self
        return replace(self, legs=tuple(replace(leg, packets=arrived) for leg in self.legs))

    def steps(self) -> list[EvidenceStep]:
        """Return the steps of one example packet. If it is lost or in doubt, the last step says why."""
        steps = []
        for leg in self.legs:
            packet = leg.packets.example()
            steps += [replace(hop.explain(packet), reply=leg.reply) for hop in leg.hops]
        return steps


def sift(
    packets: Packets, hops: Sequence[Hop], path: RoutePath | None = None, *, losses: bool
) -> Generator[PacketOutcome, None, Packets]:
    """Pass packets through the hops in order, and return those that get through them all.

    On the way, yield an outcome for the packets that each hop leaves in doubt and, with `losses`, for those that it
    drops.
    """
    for index, hop in enumerate(hops):
        if hop.passes is EVERYTHING:
            continue
        if losses or hop.doubted:
            held = packets - hop.passes
            if doubted := held & hop.doubted:
                yield PacketOutcome(Fate.UNDECIDED, (Leg(hops[: index + 1], doubted),), path=path)
            if losses and (dropped := held - hop.doubted):
                yield PacketOutcome(Fate.DROPPED, (Leg(hops[: index + 1], dropped),), path=path)
        if not (packets := packets & hop.passes):
            break
    return packets
