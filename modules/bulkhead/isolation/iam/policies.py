"""Parse IAM policy documents into statements."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bulkhead.isolation.iam.conditions import Condition

_ELEMENTS = frozenset(
    {"Sid", "Effect", "Principal", "NotPrincipal", "Action", "NotAction", "Resource", "NotResource", "Condition"}
)


@dataclass(slots=True)
class Statement:
    """One statement of a policy. `not_action`, `not_resource` and `not_principal` mark the negated elements."""

    policy: str
    """This says where the policy came from, such as scps[1][0]."""
    index: int
    sid: str | None
    allows: bool
    actions: tuple[str, ...]
    not_action: bool
    resources: tuple[str, ...] | None
    """This is None in a policy that is part of its resource, such as a trust policy."""
    not_resource: bool
    principals: Mapping[str, tuple[str, ...]] | None
    not_principal: bool
    conditions: list[Condition]
    variables: bool
    """Policy variables are expanded only if this is true, as it is in version 2012-10-17 of the language."""

    def texts(self) -> list[str]:
        """Return every text of the statement in which a policy variable may stand."""
        return [*(self.resources or ()), *(value for condition in self.conditions for value in condition.values)]


def statements(document: Any, policy: str, *, names_principals: bool) -> list[Statement]:
    """Return the statements of a document, which may also be a string of JSON, as AWS returns it.

    `policy` is its name in evidence. `names_principals` is true for the kinds of policy that must have a Principal.
    Raise ValueError for a document that AWS would refuse.
    """
    if isinstance(document, str):
        try:
            document = json.loads(document)
        except ValueError:
            raise ValueError(f"{policy} is text, and not the JSON of a policy") from None
    listed = document.get("Statement") if isinstance(document, dict) else None
    if not isinstance(listed, list | dict):
        raise ValueError(f"{policy} is not a policy: it has no Statement")
    variables, found = document.get("Version") == "2012-10-17", []
    for index, element in enumerate(listed if isinstance(listed, list) else [listed]):
        try:
            found.append(_statement(element, policy, index, variables, names_principals))
        except ValueError as error:
            raise ValueError(f"{policy}, statement {index}: {error}") from None
    return found


def _statement(given: Any, policy: str, index: int, variables: bool, names_principals: bool) -> Statement:
    if not isinstance(given, dict) or given.get("Effect") not in ("Allow", "Deny"):
        raise ValueError("it needs an Effect of Allow or Deny")
    if not _ELEMENTS.issuperset(given):
        raise ValueError(f"IAM has no element {min(given.keys() - _ELEMENTS)!r}")
    actions, not_action = _element_or_negation(given, "Action", "NotAction", required=True)
    resources, not_resource = _element_or_negation(given, "Resource", "NotResource", required=not names_principals)
    principals, not_principal = _element_or_negation(given, "Principal", "NotPrincipal", required=names_principals)
    if principals is not None:
        kinds = {"AWS": "*"} if principals == "*" else _mapping(principals, "Principal")
        principals = {kind: texts(entries) for kind, entries in kinds.items()}
    conditions = _conditions(given["Condition"]) if "Condition" in given else []
    return Statement(
        policy,
        index,
        str(given["Sid"]) if given.get("Sid") else None,
        given["Effect"] == "Allow",
        texts(actions),
        not_action,
        None if resources is None else texts(resources),
        not_resource,
        principals,
        not_principal,
        conditions,
        variables,
    )


def _conditions(element: Any) -> list[Condition]:
    return [
        Condition(operator, key, texts(values))
        for operator, keys in _mapping(element, "Condition").items()
        for key, values in _mapping(keys, operator).items()
    ]


def _element_or_negation(given: dict[str, Any], element: str, not_element: str, *, required: bool) -> tuple[Any, bool]:
    """Return the value of an element or of its negated form, and whether it was the negated one."""
    plain, negated = given.get(element), given.get(not_element)
    if (plain is None) == (negated is None) and (required or plain is not None):
        raise ValueError(f"it needs one of {element} and {not_element}")
    return (plain, False) if negated is None else (negated, True)


def _mapping(value: Any, element: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{element} must be an object")
    return value


def texts(value: Any) -> tuple[str, ...]:
    """Return one value, or a list of them, as a tuple of text. IAM reads numbers and booleans as their text."""
    if isinstance(value, str):
        return (value,)
    return tuple(
        [
            member if isinstance(member, str) else _text(member)
            for member in (value if isinstance(value, list) else [value])
        ]
    )


def _text(value: Any) -> str:
    if not isinstance(value, int | float):
        raise ValueError("a value must be text, a number or a boolean, or a list of those")
    return json.dumps(value)
