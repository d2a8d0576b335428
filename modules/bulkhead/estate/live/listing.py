"""A listing is a function that reads one kind of resource from a live account, with as many calls as that takes."""

from collections.abc import Callable, Iterator
from typing import Any

from bulkhead.aws_client import Caller
from bulkhead.estate.responses import Item

Listed = Iterator[tuple[str, list[Item]]]
"""A listing yields lists of items, each with the top-level key that it has in a snapshot."""

Listing = Callable[[Caller], Listed]

IN_PAGES: Item = {"PaginationConfig": {"PageSize": 1000}}
"""Some calls truncate a large response, or fail on it, unless they are given a page size."""


def single_call(call: str, key: str, **arguments: Any) -> Listing:
    """Return a listing whose items are those of one call's response, unchanged."""
    return lambda caller: iter([(key, caller.listed(call, key, **arguments))])
