"""The unit in which the checker shows its evidence."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class EvidenceStep:
    """One line of evidence: what happens to a packet or a request at the thing that `layer` and `id` name."""

    layer: str
    id: str
    detail: str
    reply: bool = False
    """If this is true, the step is on the reply's way back."""
