"""Write a policy as the provider's data source `get_policy_document` (Terraform's `aws_iam_policy_document`) does."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from bulkhead.services.base.planned import UNKNOWN

_LISTS = {"actions": "Action", "notActions": "NotAction", "resources": "Resource", "notResources": "NotResource"}
_PRINCIPALS = {"principals": "Principal", "notPrincipals": "NotPrincipal"}
_ELEMENTS = ("Sid", "Effect", *_LISTS.values(), *_PRINCIPALS.values(), "Condition")
# The provider is written in Go, whose JSON has these characters escaped.
_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def as_list(value: Any) -> list[Any]:
    """Return the members of a policy's element, which may be one value or a list."""
    return value if isinstance(value, list) else [value]


def parsed(value: Any) -> dict[str, Any] | None:
    """Return the policy that a value is, as text or as an object, or None if it is no policy."""
    if isinstance(value, str) and '"Statement"' in value:
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    return value if isinstance(value, dict) and "Statement" in value else None


def render(arguments: Mapping[str, Any], *, minified: bool = False) -> str:
    """Return the policy's text, given the arguments by Pulumi's names. An unknown value leaves a hole in its place.

    Raise ValueError for arguments that the provider refuses.
    """
    sources, overrides = (
        [text for text in as_list(arguments.get(key) or []) if text]
        for key in ("sourcePolicyDocuments", "overridePolicyDocuments")
    )
    statements = as_list(arguments.get("statements") or [])
    if UNKNOWN in (*sources, *overrides) or any(map(_lacks_a_block, statements)):
        return UNKNOWN
    earlier, later = list(map(_document, sources)), list(map(_document, overrides))
    own = {
        "Version": arguments.get("version") or "2012-10-17",
        "Id": arguments.get("policyId"),
        "Statement": list(map(_statement, statements)),
    }
    _refuse_repeated_sids(earlier)
    _refuse_repeated_sids([own])
    merged = _merged([*earlier, own, *later])
    text = json.dumps(
        merged, ensure_ascii=False, indent=None if minified else 2, separators=(",", ":" if minified else ": ")
    )
    return text.translate(_ESCAPES)


def _lacks_a_block(statement: Any) -> bool:
    """Return whether a statement, or a whole block of principals or conditions in it, is unknown."""
    blocks = (*_PRINCIPALS, "conditions")
    return statement == UNKNOWN or any(UNKNOWN in as_list(statement.get(key)) for key in blocks)


def _document(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
        statements = [
            {element: statement[element] for element in _ELEMENTS if statement.get(element)}
            for statement in as_list(document.get("Statement") or [])
        ]
    except (AttributeError, ValueError):
        raise ValueError("a source or override document is not a policy in JSON") from None
    return {**document, "Statement": statements}


def _statement(given: Mapping[str, Any]) -> dict[str, Any]:
    found = {"Sid": given.get("sid"), "Effect": given.get("effect") or "Allow"}
    found |= {element: _one_or_many(_descending(given.get(key))) for key, element in _LISTS.items()}
    found |= {element: _principals(given.get(key) or []) for key, element in _PRINCIPALS.items()}
    tests: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for condition in given.get("conditions") or ():
        tests[condition["test"]][condition["variable"]] += map(_with_variables, as_list(condition.get("values", [])))
    found["Condition"] = {
        test: {variable: _one_or_many(values) for variable, values in sorted(variables.items())}
        for test, variables in sorted(tests.items())
    }
    return {element: value for element, value in found.items() if value}


def _principals(blocks: Iterable[Mapping[str, Any]]) -> Any:
    by_type: dict[str, list[str]] = defaultdict(list)
    for block in blocks:
        by_type[block["type"]] += _descending(block.get("identifiers"))
    return "*" if by_type == {"*": ["*"]} else {kind: _one_or_many(who) for kind, who in sorted(by_type.items())}


def _descending(values: Any) -> list[str]:
    return sorted(set(map(_with_variables, as_list(values or []))), reverse=True)


def _with_variables(value: Any) -> str:
    """Return a value with IAM's `${...}` for the data source's `&{...}`."""
    return value.replace("&{", "${") if isinstance(value, str) else json.dumps(value)


def _one_or_many(values: list[str]) -> str | list[str]:
    return values[0] if len(values) == 1 else values


def _refuse_repeated_sids(documents: Iterable[Mapping[str, Any]]) -> None:
    sids = [statement.get("Sid", UNKNOWN) for document in documents for statement in document["Statement"]]
    known = [sid for sid in sids if UNKNOWN not in sid]
    if len(set(known)) < len(known):
        raise ValueError("two statements have the same Sid; rename one")


def _merged(documents: list[dict[str, Any]]) -> dict[str, Any]:
    """Return one document. A later statement takes the place of an earlier one that has its Sid."""
    statements: dict[object, Any] = {}
    for statement in (statement for document in documents for statement in document["Statement"]):
        sid = statement.get("Sid", UNKNOWN)
        statements[object() if UNKNOWN in sid else sid] = statement
    merged = {
        "Version": max(document.get("Version", "") for document in documents),
        "Id": next((document["Id"] for document in reversed(documents) if document.get("Id")), None),
        "Statement": list(statements.values()),
    }
    return {key: value for key, value in merged.items() if value}
