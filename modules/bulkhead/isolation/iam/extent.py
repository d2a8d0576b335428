"""Say exactly what the requests that the search has found amount to.

A witness is one request, but stands for all that match the same statements. Its actions come from the search. Its
principal, resource patterns and conditions come from those statements, and its exceptions from the denials around them.
A condition that the caller cannot choose has already been decided, so it is left out.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from bulkhead.isolation.iam import actions
from bulkhead.isolation.iam.callers import NAME_KEYS, STRANGER, PossibleCaller
from bulkhead.isolation.iam.conditions import Condition
from bulkhead.isolation.iam.evaluation import Statements, principal_match
from bulkhead.isolation.iam.patterns import Undecidable, arn_like, expand, like, variables_in
from bulkhead.isolation.iam.permissions import (
    ACTION,
    DOES_NOT_MATCH,
    MATCHES,
    PRINCIPAL,
    RESOURCE,
    Permission,
    clause,
    contains,
    may_apply,
    overlap,
    tightest,
)
from bulkhead.isolation.iam.policies import Statement
from bulkhead.isolation.iam.principals import PrincipalKind, PrincipalMatch
from bulkhead.isolation.iam.search import AccessSearch, SearchSpace, Witness

# Any caller can use TLS, so a denial of the rest keeps nobody out.
_TRANSPORT_KEYS = ("aws:securetransport", "s3:tlsversion")
# For a service, these follow from the account that it works for.
_SOURCE_ACCOUNT_KEYS = ("aws:sourceaccount", "aws:sourceowner", "aws:sourceorgid", "aws:sourceorgpaths")


class Extent:
    """The extent of one witness's access. `named` replaces the generated IDs in a text by names."""

    def __init__(
        self,
        search: AccessSearch,
        caller: PossibleCaller,
        space: SearchSpace,
        witness: Witness,
        named: Callable[[str], str],
    ) -> None:
        self._search, self._caller, self._space, self._witness, self._named = search, caller, space, witness, named
        self._request, resource = witness.request, space.resource
        self._name, self._arn = (named(resource.name), resource.arn) if resource else ("", "")
        self._whole = self._name + space.arn.removeprefix(self._arn) + "*" * space.open_ended

    def permissions(self) -> Iterator[Permission]:
        """Yield the permissions that the witness stands for."""
        if not self._space.resource or not self._witness.matched:
            yield from self._as_written()
            return
        denials = [(denial, self._exception(denial)) for denial in self._witness.denials]
        region = self._arn.split(":")[3]
        for statements in itertools.product(*self._alternatives()):
            who = self._principal(statements[0])
            conditions = [test for statement in statements for test in self._conditions(statement)]
            if "*" not in who:  # Naming the principal says all that these do.
                conditions = [test for test in conditions if not test.startswith("aws:principalarn ")]
            left_out = [exception for statement in statements for exception in self._left_out(statement)]
            for resource, within in self._resources(statements):
                permission = Permission(who, (), resource, region, tightest([*conditions, *within]))
                yield from self._with_exceptions(permission, left_out, denials)

    def _alternatives(self) -> list[list[Statement]]:
        """Return the matched statements in groups, the grants first. One of each group must allow a request."""
        request, matched = self._request, {id(statement) for statement in self._witness.matched}
        grants, limits = list(request.on_resource), [request.boundary or (), *request.scps, self._witness.approvals]
        if request.principal.account != request.resource_account:
            limits.append(request.identity)
        elif any(id(statement) in matched for statement in request.identity):
            direct = (grant for grant in grants if principal_match(grant, request)[1] > PrincipalMatch.ACCOUNT)
            grants = [*request.identity, *direct]
        granting, *limiting = (
            [statement for statement in group if id(statement) in matched] for group in (grants, *limits)
        )
        return [granting, *(group for group in limiting if group and all(map(self._narrows, group)))]

    def _narrows(self, statement: Statement) -> bool:
        return bool(self._conditions(statement) or statement.not_resource or self._whole not in self._parts(statement))

    def _with_exceptions(
        self, permission: Permission, left_out: Sequence[str], denials: Sequence[tuple[Statement, str]]
    ) -> Iterator[Permission]:
        """Yield the permission once for each group of the witness's actions to which the same exceptions apply."""
        taken, by_exceptions = self._witness.actions, defaultdict(list)
        masks = [
            *((exception, -1) for exception in left_out),
            *((text, actions.matching(taken, denial.actions, denial.not_action)) for denial, text in denials if text),
        ]
        masks = [(exception, mask) for exception, mask in masks if may_apply(exception, permission, "*")]
        for index, action in enumerate(taken):
            by_exceptions[frozenset(exception for exception, mask in masks if mask >> index & 1)].append(action)
        for exceptions, alike in by_exceptions.items():
            yield replace(permission, actions=tuple(alike), exceptions=tuple(sorted(exceptions)))

    def _resources(self, statements: Statements) -> set[tuple[str, tuple[str, ...]]]:
        """Return each pattern that the statements allow together, with clauses for any that it does not lie within."""
        found = set()
        for example in self._witness.resources:
            for patterns in itertools.product(*(self._parts(statement, example) for statement in statements)):
                inside = [pattern for pattern in (*patterns, self._whole) if contains(self._whole, pattern)]
                narrowest = max(inside, key=lambda pattern: sum(contains(other, pattern) for other in inside))
                others = (pattern for pattern in patterns if not contains(pattern, narrowest))
                found.add((narrowest, tuple(clause(RESOURCE, MATCHES, [pattern]) for pattern in others)))
        return found

    def _parts(self, statement: Statement, example: str | None = None) -> list[str]:
        """Return the statement's patterns that bear on the space, by the resource's name.

        With an example, return those by which the statement allows that ARN.
        """
        if not self._space.open_ended or statement.resources is None or (example and statement.not_resource):
            return [self._whole]
        *head, start = self._space.arn.split(":", 5)
        own_tail, found = self._arn.split(":", 5)[5], []
        for text in statement.resources:
            if example and not self._matches(statement, text, example):
                continue
            pattern = self._filled(statement, text)
            *pattern_head, tail = pattern.split(":", 5)
            if "?" not in pattern and arn_like(pattern, f"{self._space.arn}*"):
                found.append(self._whole)
            elif all(map(like, pattern_head, head)) and overlap(re.sub(r"\$\{[^}]*\}", "*", tail), f"{start}*"):
                is_own = tail.startswith(own_tail)
                found.append(self._name + self._named(tail.removeprefix(own_tail)) if is_own else self._named(tail))
        return found or [self._whole] * bool(example)

    def _matches(self, statement: Statement, text: str, arn: str) -> bool:
        with suppress(Undecidable):
            return arn_like((expand(text, self._request.context) or "") if statement.variables else text, arn)
        return True

    def _filled(self, statement: Statement, text: str) -> str:
        """Return the text with the values of those of its variables that are settled."""

        def value(variable: re.Match[str]) -> str:
            keys = variables_in(variable[0])
            is_settled = keys and self._is_settled(keys[0])
            return (is_settled and expand(variable[0], self._request.context, loosely=True)) or variable[0]

        return re.sub(r"\$\{[^}]*\}", value, text) if statement.variables else text

    def _is_settled(self, key: str) -> bool:
        """Return whether a key has one value for all the principals and requests that the witness stands for."""
        if key in NAME_KEYS and not self._caller.actor:
            return False
        if self._caller.service and key in _SOURCE_ACCOUNT_KEYS:
            return "org" not in key or self._caller.account in self._search.directory.access.accounts
        if key == "aws:requestedregion":
            return self._space.resource is not None
        given = {name: value for name, value in self._request.context.items() if name not in self._witness.chosen}
        return self._search.choices.is_fixed(key, self._caller, self._request.in_context(given), self._space.resource)

    def _is_open(self, statement: Statement, condition: Condition) -> bool:
        variables = variables_in(" ".join(condition.values)) if statement.variables else ()
        return not all(map(self._is_settled, (condition.key.lower(), *variables)))

    def _conditions(self, statement: Statement, *, every: bool = False) -> list[str]:
        return [
            clause(
                self._named(condition.key).lower(),
                condition.operator,
                (self._named(self._filled(statement, value)) for value in condition.values),
            )
            if condition.key
            else clause("policy", "Is", ["unread"])
            for condition in statement.conditions
            if every or self._is_open(statement, condition)
        ]

    def _principal(self, grant: Statement) -> str:
        """Return whom a statement lets in, of those that the caller stands for."""
        caller, who = self._caller, self._request.principal
        if caller.service or who.account is None:
            return caller.service or self._named(caller.provider or who.text)
        listed = (grant.principals or {}).get("AWS", ())
        if not caller.actor and (grant.not_principal or {"*", who.account, who.account_root}.intersection(listed)):
            return "*" if who.account == STRANGER else f"{self._named(who.account)}/*"
        return self._principal_pattern(who.text)

    def _principal_pattern(self, entry: str) -> str:
        if found := re.fullmatch(r"(?:arn:[\w-]+:(?:iam|sts)::)?(\d{12})(?::root|:(.+))?", entry):
            return f"{self._named(found[1])}/{found[2] or '*'}"
        return self._named(entry)

    def _principals(self, statement: Statement) -> list[str]:
        return [
            self._principal_pattern(entry) for entries in (statement.principals or {}).values() for entry in entries
        ]

    def _left_out(self, grant: Statement) -> Iterator[str]:
        """Yield the exceptions that a grant makes itself, with NotResource or NotPrincipal."""
        if grant.not_resource and self._space.open_ended and (parts := self._parts(grant)):
            yield clause(RESOURCE, MATCHES, parts)
        if grant.not_principal:
            yield clause(PRINCIPAL, MATCHES, self._principals(grant))

    def _exception(self, denial: Statement) -> str:
        """Return the clauses under which a Deny applies, or nothing if it takes nothing from the space."""
        parts, tests = self._parts(denial), self._conditions(denial)
        if denial.not_resource:
            tests += [clause(RESOURCE, DOES_NOT_MATCH, parts)] if self._space.open_ended and parts else []
        elif not parts:
            return ""
        elif self._whole not in parts:
            tests.append(clause(RESOURCE, MATCHES, parts))
        if any(test.startswith(_TRANSPORT_KEYS) for test in tests):
            return ""
        if not self._caller.actor and (named := self._principals(denial)) and "*" not in named:
            tests.append(clause(PRINCIPAL, DOES_NOT_MATCH if denial.not_principal else MATCHES, named))
        return " and ".join(sorted(tests))

    def _as_written(self) -> Iterator[Permission]:
        """Yield the policies' own statements, where the search has not gone through all that they allow."""
        request = self._request
        is_own = (
            request.principal.account == request.resource_account and request.principal.kind is not PrincipalKind.ROOT
        )
        statements = [*request.on_resource, *(request.identity if is_own else ())]
        denials = [" and ".join(self._whole_of(statement)) for statement in statements if not statement.allows]
        bounded = [clause("boundary", "Is", [self._named(limit.policy)]) for limit in (request.boundary or ())[:1]]
        for grant in (statement for statement in statements if statement.allows):
            listed = ("*",) if grant.not_action else tuple(sorted(grant.actions))
            negated = [
                test.replace(DOES_NOT_MATCH, MATCHES, 1) for test in self._elements(grant) if DOES_NOT_MATCH in test
            ]
            tests = tuple(sorted({*self._conditions(grant, every=True), *bounded}))
            principals = ["*"] if grant.not_principal else self._principals(grant) or [self._principal(grant)]
            resources = ("*",) if grant.not_resource else grant.resources or ("*",)
            for who, resource in itertools.product(principals, resources):
                yield Permission(who, listed, self._named(resource), "", tests, tuple(sorted({*denials, *negated})))

    def _whole_of(self, statement: Statement) -> list[str]:
        return sorted([*self._elements(statement), *self._conditions(statement, every=True)])

    def _elements(self, statement: Statement) -> Iterator[str]:
        """Yield a statement's Action, Resource and Principal as clauses."""
        for key, values, is_negated in (
            (ACTION, [action.lower() for action in statement.actions], statement.not_action),
            (RESOURCE, list(map(self._named, statement.resources or ())), statement.not_resource),
            (PRINCIPAL, self._principals(statement), statement.not_principal),
        ):
            if values:
                yield clause(key, DOES_NOT_MATCH if is_negated else MATCHES, values)
