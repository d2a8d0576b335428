"""AWS's responses, as they came. Every reader produces these, and one parser builds the model from them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from bulkhead.estate.model import Gap

Item = dict[str, Any]
"""An item is one element of a response's list, such as one VPC."""

GLOBAL = "global"

# The parser reads these top-level keys. The manual's page on snapshots describes those that AWS has no single call for.
KEYS = frozenset(
    (
        "Addresses",
        "Buckets",
        "DBClusterSnapshots",
        "DBInstances",
        "DBSnapshots",
        "DhcpOptions",
        "DomainStatusList",
        "EgressOnlyInternetGateways",
        "EksClusters",
        "GroupDetailList",
        "HostedZones",
        "Images",
        "InternetGateways",
        "Keys",
        "LoadBalancerAttributes",
        "LoadBalancerListeners",
        "LoadBalancerTargetHealth",
        "LoadBalancers",
        "NatGateways",
        "NetworkAcls",
        "NetworkInterfaces",
        "OrganizationTree",
        "Policies",
        "PrefixLists",
        "Queues",
        "Reservations",
        "ResolverRuleAssociations",
        "ResolverRules",
        "RoleDetailList",
        "RouteTables",
        "SecretList",
        "SecurityGroups",
        "ServiceConfigurations",
        "Snapshots",
        "Subnets",
        "Tables",
        "TargetGroups",
        "Topics",
        "TransitGatewayAttachments",
        "TransitGatewayPeeringAttachments",
        "TransitGatewayPropagations",
        "TransitGatewayStaticRoutes",
        "TransitGatewayVpcAttachments",
        "TransitGateways",
        "UserDetailList",
        "VpcEndpoints",
        "VpcPeeringConnections",
        "Vpcs",
        "repositories",
        "trailList",
    )
)
_IAM_AND_DNS_KEYS = frozenset(
    {
        *("Buckets", "DBClusterSnapshots", "DBSnapshots", "GroupDetailList", "HostedZones", "Images", "Keys"),
        *("OrganizationTree", "Policies", "Queues", "ResolverRuleAssociations", "ResolverRules", "RoleDetailList"),
        *("SecretList", "Snapshots", "Tables", "Topics", "UserDetailList", "repositories", "trailList"),
    }
)


def bears_on_the_network(key: str) -> bool:
    """Return whether the responses under this key can affect where a packet goes."""
    return key not in _IAM_AND_DNS_KEYS


@dataclass(frozen=True, slots=True)
class Response:
    """The items under one top-level key, such as `Vpcs`, from one account and region."""

    key: str
    items: list[Item]
    account: str
    """The account and the region are empty if the reader cannot tell them."""
    region: str
    origin: str
    """This names the file or the call, for error messages."""


class Responses:
    """Everything that a reader has read, with the gaps where it could not. The parser adds the gaps that it finds."""

    def __init__(self, responses: Iterable[Response] = (), gaps: Iterable[Gap] = ()) -> None:
        self.all, self.gaps = list(responses), list(gaps)
        self.opaque: dict[str, set[Gap]] = defaultdict(set)
        self._by_key = defaultdict(list)
        for response in self.all:
            self._by_key[response.key].append(response)
        self.current = Response("", [], "", "", "")
        """This is the response whose items are being yielded, so that an item's account and region can be looked up."""

    def items_of(self, key: str) -> Iterator[Item]:
        """Yield the items under `key` from every account and region, and keep `current` pointing at their response."""
        for response in self._by_key[key]:
            self.current = response
            yield from response.items

    def account_of(self, item: Item) -> str:
        """Return the account that owns the item that has just been yielded."""
        return str(item.get("OwnerId") or self.current.account)

    def lacks(self, item: Item, field: str, name: str) -> bool:
        """Return whether the item lacks a field that takes a call of its own to read, and if so record a gap."""
        if field not in item:
            where = self.current
            reason = f"{where.origin} does not have it"
            self.gaps.append(Gap(where.account, f"{field} of {name}", reason, bears_on_the_network(where.key)))
        return field not in item


def checked(value: object, pattern: str, kind: str) -> str:
    """Return `value` if it is text that matches the pattern. Otherwise raise ValueError, which names the `kind`."""
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise ValueError(f"{value!r} is not {kind}")
    return value


def tags_of(item: Item) -> dict[str, str]:
    """Return an item's tags as a mapping."""
    given = item.get("Tags") or item.get("TagSet") or ()
    return {str(tag["Key"]): str(tag.get("Value") or "") for tag in given}
