"""JSON documents inside a resource's inputs, for the few readers that must look into one themselves."""

import hashlib
import json
from typing import Any

from bulkhead.services.base.planned import CannotReadError
from bulkhead.services.base.responses import Item


def json_object(document: object, what: str) -> Item:
    """Return the object that is given, or that is given as JSON text. `what` names it in the error."""
    try:
        parsed = json.loads(document) if isinstance(document, str) else document
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise CannotReadError(f"its {what} is not a JSON object")
    return parsed


def one_or_many(value: Any) -> list[Any]:
    """Return the members of an element that may be one value or a list, as most of a policy's are."""
    return value if isinstance(value, list) else [] if value is None else [value]


def digest(document: object) -> str:
    """Return a short text that changes whenever the document does, by which a waiver can name what was agreed."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]
