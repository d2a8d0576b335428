"""A listing is a function that reads one kind of resource from a live account, with as many calls as that takes."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

from bulkhead.services.base.facts import Fact
from bulkhead.services.base.responses import Item


class Calls(Protocol):
    """The part of `aws_client.Caller` that services use. With it, reading a plan never imports boto3."""

    region: str

    def one(self, call: str, *, absent: str = "", **arguments: Any) -> Item: ...

    def pages(self, call: str, **arguments: Any) -> Item: ...

    def listed(self, call: str, key: str, **arguments: Any) -> list[Any]: ...

    def in_region(self, region: str) -> "Calls": ...


Listed = Iterator[tuple[str, list[Item]] | Fact]
"""A listing yields facts, or lists of AWS's own items, each with the top-level key that it has in a snapshot."""

Listing = Callable[[Calls], Listed]

IN_PAGES: Item = {"PaginationConfig": {"PageSize": 1000}}
"""Some calls truncate a large response, or fail on it, unless they are given a page size."""
INCLUDE_HIDDEN: Item = {"IncludeManagedResources": True}
"""An account can hide from EC2's listings what AWS's services run in it."""


def single_call(call: str, key: str, **arguments: Any) -> Listing:
    """Return a listing whose items are those of one call's response, unchanged."""
    return lambda caller: iter([(key, caller.listed(call, key, **arguments))])


def account_of(caller: Calls) -> str:
    """Return the ID of the account that is being read, for a service whose responses have no ARN."""
    return str(caller.one("sts get_caller_identity")["Account"])
