"""Paging for the calls that botocore has no paginator for, of which `Calls.listed` would return only one page."""

from typing import Any

from bulkhead.services.base.listing import Calls


def listed_by_token(
    caller: Calls, call: str, key: str, token: str = "NextToken", answered_as: str = "", **arguments: Any
) -> list[Any]:
    """Return the list under `key` from every page. The response names the `token` alike, or as `answered_as`."""
    found: list[Any] = []
    while True:
        page = caller.one(call, **arguments)
        found += page.get(key) or ()
        if not (following := page.get(answered_as or token)):
            return found
        arguments[token] = following
