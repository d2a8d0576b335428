"""AWS's responses, as they came. Every reader produces these, and one parser builds the model from them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

Item = dict[str, Any]
"""An item is one element of a response's list, such as one VPC."""

GLOBAL = "global"

FACTS_KEY = "ServiceFacts"
"""The items under this key each hold the facts of one service, which AWS has no response for."""


@dataclass(frozen=True, order=True)
class Gap:
    """Something that could not be read, and the reason."""

    account: str
    what: str
    reason: str
    bears_on_the_network: bool = True
    """This is false if the gap can affect only IAM or DNS, so that `reach` can still answer."""


@dataclass(frozen=True, order=True)
class UnjudgedResource:
    """A planned resource that the checker has not judged, because it is not modelled or could not be read."""

    account: str
    type: str
    name: str
    reason: str
    digest: str
    """This changes whenever the resource's inputs do."""
    is_modelled: bool
    bears_on_the_network: bool


@dataclass(frozen=True)
class Coverage:
    """The numbers of resources that the checker has judged, has passed over as harmless, and could not judge."""

    modelled: int = 0
    harmless: int = 0
    unmodelled: int = 0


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
        self.unjudged: list[UnjudgedResource] = []
        self.coverage: Coverage | None = None
        """Only a plan has this. A cloud or a snapshot shows nothing but what is modelled."""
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

    def refers_to_missing(self, gap: Gap) -> None:
        """Record a reference to a part of the network that is not listed.

        A cloud or a snapshot should have listed it. A plan may well use what it does not make, which is only a doubt.
        """
        if self.coverage:
            self.opaque["network"].add(gap)
        else:
            self.gaps.append(gap)

    def lacks(self, item: Item, field: str, name: str) -> bool:
        """Return whether the item lacks a field that takes a call of its own to read, and if so record a gap."""
        if field not in item:
            where = self.current
            reason = f"{where.origin} does not have it"
            self.gaps.append(Gap(where.account, f"{field} of {name}", reason, bears_on_the_network=False))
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
