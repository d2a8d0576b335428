"""The whole estate, with a record of what is missing from it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import TypeVar

from bulkhead.estate.access import AccessModel
from bulkhead.estate.dns import DnsModel
from bulkhead.estate.network import NetworkModel
from bulkhead.services.base.facts import Fact
from bulkhead.services.base.responses import Coverage, Gap, UnjudgedResource

F = TypeVar("F", bound=Fact)


@dataclass(frozen=True)
class Estate:
    """A set of AWS accounts as the checker sees them."""

    network: NetworkModel
    access: AccessModel
    dns: DnsModel
    gaps: Sequence[Gap]
    opaque: Mapping[str, Set[Gap]]
    """These things were read, but may let somebody in by a way that no call shows or that Bulkhead does not model.

    They are grouped by area: network, iam or dns.
    """
    read: Mapping[str, Mapping[str, Set[str]]]
    """These are the keys of the responses that were read, by account and then by region.

    The account or the region is empty where a snapshot has no folder that names it.
    """
    facts: Sequence[tuple[str, Fact]]
    """Each fact that a service has stated is here, after its account."""
    unjudged: Sequence[UnjudgedResource]
    coverage: Coverage
    services_read: Sequence[str] | None
    """A cloud or a snapshot shows only these services. This is None for a plan, which shows all that it has."""

    def stated(self, kind: type[F]) -> list[tuple[str, F]]:
        """Return the facts of one kind, each after its account."""
        return [(account, fact) for account, fact in self.facts if isinstance(fact, kind)]
