"""Look into a planned resource's inputs by the paths that its row in the table gives."""

import re
from collections.abc import Iterator
from typing import Any

from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.planned import PlannedResource
from bulkhead.services.base.types import ResourceType

_BUCKET = re.compile(r"(?:s3[an]?://|arn:aws[\w-]*:s3:::)?([^/]*)")


def values_at(value: Any, path: str) -> Iterator[Any]:
    """Yield each value that is set at a path such as `logging.bucket`, through any lists on the way.

    A block that is unknown or secret is a text. That text is yielded, so that it cannot pass for absent.
    """
    if isinstance(value, list):
        for member in value:
            yield from values_at(member, path)
    elif path and isinstance(value, dict):
        key, _, rest = path.partition(".")
        yield from values_at(value.get(key), rest)
    elif value:
        yield value


def unmodelled_setting(kind: ResourceType, resource: PlannedResource) -> str | None:
    """Return the reason why the row's `unless` or `only_if` makes the resource unmodelled, or None if neither does."""
    for path in kind.unless:
        if any(values_at(resource.inputs, path)):
            return f"it sets {path}, which is not modelled"
    for path, templates in kind.only_if.items():
        reviewed = [template.format(account=resource.account) for template in templates]
        if any(value not in reviewed for value in values_at(resource.inputs, path)):
            return f"its {path} is modelled only if it is {' or '.join(reviewed)}"
    return None


def bucket_transfers(kind: ResourceType, resource: PlannedResource) -> list[Transfer]:
    """Return a transfer to each bucket that the row's `writes_to` finds."""
    places = (str(place) for path in kind.writes_to for place in values_at(resource.inputs, path))
    return [
        Transfer(f"{resource.type} {resource.name}", "output", arn) for arn in dict.fromkeys(map(bucket_arn, places))
    ]


def bucket_arn(place: str) -> str:
    """Return the ARN of the bucket that a name, an S3 URI or an ARN leads to. An access point's ARN stays as it is."""
    bucket = _BUCKET.findall(place)[0]
    return place if bucket.startswith("arn:") else f"arn:aws:s3:::{bucket}"
