"""The whole estate, with a record of what is missing from it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from bulkhead.estate.access import AccessModel
from bulkhead.estate.dns import DnsModel
from bulkhead.estate.network import NetworkModel


@dataclass(frozen=True, order=True)
class Gap:
    """Something that could not be read, and the reason."""

    account: str
    what: str
    reason: str
    bears_on_the_network: bool = True
    """This is false if the gap can affect only IAM or DNS, so that `reach` can still answer."""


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
