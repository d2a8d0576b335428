"""Fill the holes that unknown values leave in a policy, where what is in them cannot let another owner in.

Each hole is filled so that the policy allows no less than it can once it is deployed. A hole that could hide another
account, or that could weaken a Deny, is left, and the policy is then not judged.
"""

import json
import re
from typing import Any

from bulkhead.estate.policy_documents import as_list, parsed
from bulkhead.estate.secrets import has_unknown
from bulkhead.services.base.planned import UNKNOWN

_SOURCE_KEY = "aws:sourcearn"
_COLONS_IN_ARN = 5


def filled(value: Any, account: str) -> Any:
    """Return a policy of this account with its holes filled, or None if it is no policy or a hole matters."""
    if (document := parsed(value)) is None:
        return None
    own_arn = re.compile(rf"arn:aws[\w-]*:[\w-]+:[\w*-]*:{re.escape(account)}:")
    statements = [_statement(statement, account, own_arn) for statement in as_list(document["Statement"])]
    whole = {key: part for key, part in document.items() if key != "Id"} | {"Statement": statements}
    if has_unknown(whole):
        return None
    return json.dumps(whole) if isinstance(value, str) else whole


def _statement(given: Any, account: str, own_arn: re.Pattern[str]) -> Any:
    if not isinstance(given, dict) or not has_unknown(given):
        return given
    statement = {element: value for element, value in given.items() if element != "Sid"}
    principal = statement.get("Principal", {})
    if statement.get("Effect") != "Allow" or "NotPrincipal" in statement or not isinstance(principal, dict):
        return statement
    root = f"arn:aws:iam::{account}:root"
    callers = [
        root if has_unknown(who) and own_arn.match(str(who)) else who for who in as_list(principal.get("AWS", []))
    ]
    if callers:
        statement["Principal"] = principal | {"AWS": callers}
    if not principal.keys() <= {"AWS", "Service"} or not all(
        who == account or own_arn.match(str(who)) for who in callers
    ):
        return statement
    if "Resource" in statement:
        statement["Resource"] = [_widened(pattern) for pattern in as_list(statement["Resource"])]
    if has_unknown(condition := statement.get("Condition")):
        # The account's own callers need no condition to hold them. A service does, as it also acts for others.
        statement["Condition"] = _with_own_sources(condition, own_arn) if "Service" in principal else {}
    return statement


def _widened(pattern: Any) -> Any:
    """Return a pattern that matches all that one with holes could."""
    if not isinstance(pattern, str) or UNKNOWN not in pattern:
        return pattern
    known = pattern.partition(UNKNOWN)[0]
    return f"{known}*" if known.count(":") >= _COLONS_IN_ARN else "*"


def _with_own_sources(condition: Any, own_arn: re.Pattern[str]) -> Any:
    """Return a condition in which a source of the policy's own account has a name in place of its hole."""

    def named(key: str, value: Any) -> Any:
        is_own = key.lower() == _SOURCE_KEY and own_arn.match(str(value))
        return value.replace(UNKNOWN, "unknown") if is_own else value

    if not isinstance(condition, dict) or not all(isinstance(tests, dict) for tests in condition.values()):
        return condition
    return {
        operator: {key: [named(key, value) for value in as_list(values)] for key, values in tests.items()}
        for operator, tests in condition.items()
    }
