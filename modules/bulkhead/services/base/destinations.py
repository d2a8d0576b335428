"""Turn the settings that name a destination into transfers, from a plan's inputs and from AWS's responses alike."""

import re
from collections.abc import Mapping

from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.inputs import bucket_arn, values_at
from bulkhead.services.base.own_policies import Reader
from bulkhead.services.base.responses import Item

_URL = re.compile(r"(?!s3[an]?://)([\w:+.-]+://)(?:[^/?#\\]*@)?([^/?#:]*)")
# These services page people or post to their chat.
_PAGERS = frozenset(
    (
        "alert.victorops.com",
        "api.eu.opsgenie.com",
        "api.incident.io",
        "api.opsgenie.com",
        "events.eu.pagerduty.com",
        "events.pagerduty.com",
        "global.sns-api.chatbot.amazonaws.com",
        "hooks.slack.com",
    )
)


def destination(place: str) -> str:
    """Return the ARN of a place that is given as an ARN, an S3 URI or a bucket's name, or the origin of a URL.

    The rest of a URL is left out, because a webhook's path and its user name are often secrets.
    """
    url = _URL.match(place)
    return (url[1] + url[2]).lower() if url else bucket_arn(place)


def is_pager(url: str) -> bool:
    """Return whether a URL is that of a well-known paging or chat service."""
    return destination(url).removeprefix("https://") in _PAGERS


def transfers_at(settings: Item, what: str, paths: Mapping[str, str], source: str = "") -> list[Transfer]:
    """Return a transfer to each destination in the settings. `paths` maps where those are to what is sent there."""
    found = ((how, destination(place)) for path, how in paths.items() for place in values_at(settings, path))
    return [Transfer(what, how, place, source=source) for how, place in dict.fromkeys(found)]


def delivering(noun: str, name_key: str, paths: Mapping[str, str]) -> Reader:
    """Return the reader of a type that does nothing but deliver, for the `noun` that its input `name_key` names."""
    return lambda plan, resource: plan.state(
        resource, *transfers_at(resource.values, f"{noun} {resource[name_key] or resource.name}", paths)
    )
