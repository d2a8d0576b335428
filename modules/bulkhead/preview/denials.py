"""Recognise Deny statements that people add by hand, most often to contain an incident.

Such a statement looks like drift, but removing it would reopen the incident. So no command removes one unless asked.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

Statement = dict[str, Any]

_POLICY_PROPERTIES = ("assumeRolePolicy", "content", "policy")
_LONGEST_SESSION = timedelta(hours=12)  # No session of a role lasts longer, whatever the role's settings were.


def statements(policy: object) -> list[Statement]:
    """Return the statements of a policy, which is a document or its JSON. Anything else has none."""
    with suppress(TypeError, ValueError, KeyError):
        document: Any = json.loads(policy) if isinstance(policy, str) else policy
        return [statement for statement in _as_list(document["Statement"]) if isinstance(statement, dict)]
    return []


def only_denies(policy: object) -> bool:
    """Return whether a policy allows nothing, and denies something for longer than a revocation of sessions does."""
    found = statements(policy)
    return {statement.get("Effect") for statement in found} == {"Deny"} and not all(map(_revoked_before, found))


def revokes_until(policy: object) -> datetime | None:
    """Return when the last session that a policy revokes has expired, if it revokes any."""
    issued = [
        moment
        for statement in statements(policy)
        if statement.get("Effect") == "Deny"
        for moment in _revoked_before(statement)
    ]
    return max(issued) + _LONGEST_SESSION if issued else None


def _revoked_before(statement: Statement) -> list[datetime]:
    """Return the times before which a statement revokes the sessions that were issued."""
    return [
        moment
        for operator, keys in statement.get("Condition", {}).items()
        if operator.startswith("DateLessThan")
        for key, values in keys.items()
        if key.lower() == "aws:tokenissuetime"
        for moment in filter(None, map(_parse_date, _as_list(values)))
    ]


def added(found: Mapping[str, Any], known: Iterable[Mapping[str, Any]]) -> list[str]:
    """Name the Deny statements among a resource's `found` properties that none of the `known` properties have.

    One that has the Sid of a known statement has been edited, perhaps to deny less, and so is not an addition.
    """
    ours = [statement for properties in known for statement in _denials(properties)]
    sids, texts = {statement.get("Sid") for statement in ours} - {None, ""}, set(map(_canonical, ours))
    return [
        statement.get("Sid") or ", ".join(map(str, _as_list(statement.get("Action", "*"))))
        for statement in _denials(found)
        if statement.get("Sid") not in sids and _canonical(statement) not in texts
    ]


def _denials(properties: Mapping[str, Any]) -> list[Statement]:
    every = (statement for key in _POLICY_PROPERTIES for statement in statements(properties.get(key)))
    return [statement for statement in every if statement.get("Effect") == "Deny"]


def _canonical(value: Any) -> str:
    """Return a form in which equal statements compare equal. AWS reorders lists, and unwraps a list of one."""
    if isinstance(value, dict):
        return json.dumps({key: _canonical(member) for key, member in value.items() if member != ""}, sort_keys=True)
    return json.dumps(sorted(map(str, _as_list(value))))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _parse_date(value: object) -> datetime | None:
    """Return a date, which IAM takes in ISO 8601 or as seconds since 1970, or None if the value is neither."""
    with suppress(ValueError, OverflowError):
        if str(value).isdecimal():
            return datetime.fromtimestamp(int(str(value)), UTC)
        moment = datetime.fromisoformat(str(value))
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
