"""Find the few resources that an identity could act on, so that the search need not try every one for each."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bulkhead.isolation.iam.actions import matching
from bulkhead.isolation.iam.directory import UNLIMITED, Actor, PolicyDirectory
from bulkhead.isolation.iam.patterns import like
from bulkhead.isolation.iam.policies import Statement
from bulkhead.isolation.iam.principals import is_unique_id
from bulkhead.services.base.resources import Resource, ResourceKind

_ANYONE = "*"


class ResourceIndex:
    """The resources that one account's principals might act on: its own, and those of others that name it."""

    def __init__(self, directory: PolicyDirectory, account: str, resources: Sequence[Resource]) -> None:
        self._all, self._position = resources, {resource.arn: index for index, resource in enumerate(resources)}
        self._arns = sorted(self._position)
        self._naming: dict[str, set[int]] = defaultdict(set)
        for index, resource in enumerate(resources):
            for name in _names_in(directory.policies_on(resource)) if resource.account == account else [_ANYONE]:
                self._naming[name].add(index)

    def open_to(self, actor: Actor | None) -> Sequence[Resource]:
        """Return the resources that an identity's policies may cover, or whose own policies may name it."""
        if actor is None:
            return self._all
        found = self._naming[_ANYONE] | self._naming[actor.principal.name]
        for statement in (statement for statement in actor.identity if statement.allows):
            covered = (index for pattern in _patterns(statement) for index in self._covered_by(pattern))
            found.update(index for index in covered if _bears_on(statement, self._all[index].kind))
        return [self._all[index] for index in sorted(found)]

    def services_beyond(self, actor: Actor | None, services: Iterable[str]) -> set[str]:
        """Return those of the services in which an identity's policies have a pattern that covers no resource here."""
        return {
            service
            for service in services
            for statement in (actor.identity if actor else UNLIMITED)
            if statement.allows and _is_for(statement, service)
            for pattern in _patterns(statement)
            if like("".join(pattern.split(":")[2:3]) or "*", service)
            and not any(self._all[index].kind.service == service for index in self._covered_by(pattern))
        }

    def _covered_by(self, pattern: str) -> Iterator[int]:
        """Yield each resource whose ARN continues the plain start of a pattern, or of which that names a part."""
        start = re.split(r"[*?$]", pattern, maxsplit=1)[0]
        longer = self._arns[bisect_left(self._arns, start) : bisect_left(self._arns, f"{start}\U0010ffff")]
        yield from map(self._position.__getitem__, longer)
        for length in range(len(start)):
            if (index := self._position.get(start[:length])) is not None:
                parts, rest = self._all[index].kind.parts, start[length:]
                yield from [index] * any(rest.startswith(part) or part.startswith(rest) for part in parts)


def _patterns(statement: Statement) -> tuple[str, ...]:
    return ("*",) if statement.not_resource else statement.resources or ("*",)


def _bears_on(statement: Statement, kind: ResourceKind) -> bool:
    return _is_for(statement, kind.service) or bool(matching(kind.actions, statement.actions, statement.not_action))


def _is_for(statement: Statement, service: str) -> bool:
    return statement.not_action or any(like(action.partition(":")[0].lower(), service) for action in statement.actions)


def _names_in(statements: Sequence[Statement]) -> Iterator[str]:
    """Yield the roles and users that may need no policy of their own. Those of a named account do need one."""
    for statement in (statement for statement in statements if statement.allows):
        for entry in [_ANYONE] if statement.not_principal else (statement.principals or {}).get("AWS", ()):
            yield from [_ANYONE] if entry == "*" or is_unique_id(entry) else entry.split("/")[1:]
