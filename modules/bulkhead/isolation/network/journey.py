"""Explain an outcome as the steps of one example packet, from its sender to where it ends, and back."""

from bulkhead.estate.network import Interface
from bulkhead.isolation.network.hops import Layer
from bulkhead.isolation.network.outcomes import PacketOutcome
from bulkhead.isolation.steps import EvidenceStep


def journey(start: Interface | None, outcome: PacketOutcome) -> list[EvidenceStep]:
    """Return the steps of one of the outcome's packets. If `start` is None, the packet comes from the internet."""
    sends = f"sends {outcome.packets.example()}"
    first = (
        EvidenceStep(Layer.HOST, start.resource, f"{start.name} {sends}")
        if start
        else EvidenceStep(Layer.HOST, "internet", sends)
    )
    steps = outcome.steps()
    out, back = [step for step in steps if not step.reply], [step for step in steps if step.reply]
    arrival = [EvidenceStep(Layer.HOST, outcome.end.resource, f"{outcome.end.name} receives it")] if outcome.end else []
    return [first, *out, *arrival, *back]
