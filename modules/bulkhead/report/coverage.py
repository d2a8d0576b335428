"""How much of an estate a verdict covers, in words and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Protocol

from bulkhead.services.base.responses import Coverage


class Covered(Protocol):
    """A verdict or a review."""

    @property
    def coverage(self) -> Coverage: ...

    @property
    def services_read(self) -> Sequence[str] | None: ...


def fields(result: Covered) -> dict[str, object]:
    return {"coverage": asdict(result.coverage), "services_read": result.services_read}


def sentence(result: Covered) -> str:
    """Return the counts of a plan's resources, or for a cloud or a snapshot the services that were read."""
    counts = result.coverage
    if result.services_read is None:
        return f"Resources: {counts.modelled} modelled, {counts.harmless} harmless, {counts.unmodelled} unmodelled."
    services = ", ".join(result.services_read) or "no service"
    return f"Read {counts.modelled} modelled resources of {services}. Other services were not read."
