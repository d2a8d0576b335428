"""Access in exact terms: who may take which actions on what, and when. Previews compare these, and waivers name them.

A permission is written as one line, which can be read back:

    tenant-a/* may s3:GetObject on models/shared/* if aws:sourcevpc StringEquals lab unless resource StringLike ...

A clause is a key, an operator and values, as in a policy's Condition. The keys `principal`, `action` and `resource`
stand for those parts of the request. Every comparison errs one way: what is not certain to be covered is not covered.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from bulkhead.isolation.iam.conditions import Condition
from bulkhead.isolation.iam.pattern_examples import examples
from bulkhead.isolation.iam.patterns import Undecidable, like

PRINCIPAL, ACTION, RESOURCE = "principal", "action", "resource"
MATCHES, DOES_NOT_MATCH = "StringLike", "StringNotLike"

_CLAUSES = r"\S+ \S+ \S+(?: and \S+ \S+ \S+)*"
_LINE = re.compile(rf"(\S+) may (\S+)(?: on (\S+))?(?: in (\S+))?(?: if ({_CLAUSES}))?((?: unless {_CLAUSES})*)")
_MOST_COMPARED = 100


@dataclass(frozen=True, order=True)
class Permission:
    """One principal's access to one resource, or to a part of it. Accounts go by their owners' names."""

    principal: str
    """This is `OWNER/role/NAME`, `OWNER/*` for a whole account, a service, a provider, or `*` for anyone."""
    actions: tuple[str, ...]
    resource: str
    """This is the resource's name, followed by a pattern if the access is to its parts, as in `models/shared/*`."""
    region: str = ""
    conditions: tuple[str, ...] = ()
    """The request must meet each of these clauses."""
    exceptions: tuple[str, ...] = ()
    """The request is refused if it meets one of these, each of which is clauses that are joined by " and "."""

    def __str__(self) -> str:
        parts = [_encoded(self.principal), "may", ",".join(map(_encoded, self.actions))]
        parts += ["on", _encoded(self.resource)] if self.resource else []
        parts += ["in", _encoded(self.region)] if self.region else []
        parts += ["if", " and ".join(self.conditions)] if self.conditions else []
        return " ".join([*parts, *(f"unless {exception}" for exception in self.exceptions)])


def parse(line: str) -> Permission | None:
    """Return the permission that a line states, or None if it states none."""
    if not (match := _LINE.fullmatch(line)):
        return None
    principal, actions, resource, region, conditions, exceptions = match.groups("")
    return Permission(
        unquote(principal),
        tuple(map(unquote, actions.split(","))),
        unquote(resource),
        unquote(region),
        tuple(filter(None, conditions.split(" and "))),
        tuple(exceptions.split(" unless ")[1:]),
    )


def clause(key: str, operator: str, values: Iterable[str]) -> str:
    """Return a clause as text. The same test always gives the same text."""
    return f"{_encoded(key)} {_encoded(operator)} {','.join(sorted(set(map(_encoded, values)))) or _encoded('')}"


def _encoded(text: str) -> str:
    """Return the text as one word that needs no quoting in YAML, with other characters percent-encoded."""
    return re.sub(":$", "%3A", quote(text, safe="*?/:=+@$(){}", errors="replace")) or "(empty)"


def _condition(text: str) -> Condition:
    key, operator, values = text.split(" ")
    return Condition(operator, key, tuple(map(unquote, values.split(","))))


def contains(outer: str, inner: str) -> bool:
    """Return whether a wildcard pattern surely matches all that another does."""
    return outer == inner or (("?" not in outer or "*" not in inner) and like(outer, inner))


def overlap(one: str, other: str) -> bool:
    """Return whether some text may match both wildcard patterns."""
    if contains(one, other) or contains(other, one):
        return True
    if not any(wildcard in one for wildcard in "*?") or not any(wildcard in other for wildcard in "*?"):
        return False
    with suppress(Undecidable):
        return any(like(one, text) and like(other, text) for text in examples((one, other)))
    return True


def _implies(narrow: str, wide: str) -> bool:
    """Return whether a request that meets the first clause surely meets the second."""
    one, other = _condition(narrow), _condition(wide)
    if one.key != other.key or one.operator not in (other.operator, other.operator.replace("Like", "Equals")):
        return False
    if "not" in other.operator.lower():
        return one.operator == other.operator and set(other.values) <= set(one.values)
    further = set(one.values) - set(other.values)
    if further and (other.family == "null" or any("?" in value for value in other.values)):
        return False
    with suppress(Undecidable):
        return all(other.holds({other.key.lower(): value}, variables=False) for value in further)
    return False


def _all_implied(narrow: Sequence[str], wide: Iterable[str]) -> bool:
    return all(any(_implies(given, wanted) for given in narrow) for wanted in wide)


def tightest(clauses: Iterable[str]) -> tuple[str, ...]:
    """Return the clauses in order, without any that another implies."""
    kept = sorted(set(clauses))
    for wide in list(kept):
        if any(narrow != wide and _implies(narrow, wide) for narrow in kept):
            kept.remove(wide)
    return tuple(kept)


def may_apply(exception: str, permission: Permission, action: str) -> bool:
    """Return whether an exception could take anything away from one action of a permission."""
    own = {PRINCIPAL: permission.principal, ACTION: action.lower(), RESOURCE: permission.resource}
    return all(
        any(overlap(pattern, own[test.key]) for pattern in test.values)
        for test in map(_condition, exception.split(" and "))
        if test.key in own and test.operator == MATCHES
    )


def _covered_actions(wide: Permission, narrow: Permission) -> Iterator[str]:
    """Yield the actions for which `wide` allows every request that `narrow` does."""
    if not (
        contains(wide.principal, narrow.principal)
        and contains(wide.resource, narrow.resource)
        and contains(wide.region, narrow.region)
        and _all_implied(narrow.conditions, wide.conditions)
    ):
        return
    lifted = [
        exception
        for exception in wide.exceptions
        if not any(_all_implied(exception.split(" and "), kept.split(" and ")) for kept in narrow.exceptions)
    ]
    spelt = {action.lower() for action in wide.actions}
    patterns = [action for action in spelt if "*" in action or "?" in action]
    for action in narrow.actions:
        is_listed = action.lower() in spelt or any(contains(pattern, action.lower()) for pattern in patterns)
        if is_listed and not any(may_apply(exception, narrow, action) for exception in lifted):
            yield action


def uncovered(permissions: Iterable[Permission], by: Sequence[Permission]) -> list[Permission]:
    """Return the permissions, each with only those of its actions that none of `by` covers, unless none is left."""
    found, same = [], set(by)
    for permission in (permission for permission in permissions if permission not in same):
        covered = {action for other in by for action in _covered_actions(other, permission)}
        if left := tuple(action for action in permission.actions if action not in covered):
            found.append(replace(permission, actions=left))
    return found


def beyond(permissions: Iterable[Permission], others: Sequence[Permission]) -> list[Permission]:
    """Return what the permissions allow and the others do not. A part that the others have becomes an exception."""
    found = []
    for permission in uncovered(permissions, others):
        shared = defaultdict(set)
        for other in (other for other in others if contains(permission.resource, other.resource)):
            for action in _covered_actions(other, replace(permission, resource=other.resource)):
                shared[action].add(other.resource)
        for action in permission.actions:
            more = [clause(RESOURCE, MATCHES, shared[action])] if action in shared else []
            found.append(replace(permission, actions=(action,), exceptions=(*permission.exceptions, *more)))
    return merged(found)


def merged(permissions: Iterable[Permission]) -> list[Permission]:
    """Return the same access in order, with those that differ only in actions joined, and none that another covers."""
    actions_by_terms: dict[Permission, set[str]] = defaultdict(set)
    for permission in permissions:
        actions_by_terms[replace(permission, actions=())].update(permission.actions)
    kept = sorted(replace(terms, actions=tuple(sorted(actions))) for terms, actions in actions_by_terms.items())
    for permission in list(kept) if 1 < len(kept) <= _MOST_COMPARED else ():
        kept.remove(permission)
        kept += uncovered([permission], kept)
    return sorted(kept)
