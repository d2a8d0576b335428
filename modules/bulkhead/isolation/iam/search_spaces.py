"""The search spaces of an estate: which actions are worth trying on which ARNs."""

import itertools
import re
from collections.abc import Collection, Iterator
from functools import cache

from bulkhead.isolation.iam import actions
from bulkhead.isolation.iam.callers import PossibleCaller
from bulkhead.isolation.iam.directory import UNLIMITED, PolicyDirectory
from bulkhead.isolation.iam.patterns import like
from bulkhead.isolation.iam.search import SearchSpace
from bulkhead.services.base.resources import Resource, ResourceKind

# The estate lists every resource of these types, so each of those is searched on its own.
LISTED_TYPES: dict[str, tuple[str, ...]] = {
    "dynamodb": ("table",),
    "ecr": ("repository",),
    "kms": ("key",),
    "s3": ("bucket", "object"),
    "secretsmanager": ("secret",),
    "sns": ("topic",),
    "sqs": ("queue",),
    "sts": (),
}
_UNLISTED_TYPES_WITH_DATA = {"dynamodb": ("stream",)}  # These are listed only if they have a policy.
_TRIED_FIRST = ("cloudtrail", "iam", "ec2", "organizations")  # Access to these makes the clearest evidence.


def of(directory: PolicyDirectory, resource: Resource, landmarks: tuple[str, ...] = ()) -> Iterator[SearchSpace]:
    """Yield the spaces that cover every action on a resource. A bucket has one for itself and one for its objects.

    An action that the resource's policy names is included even if it is newer than the reference.
    """
    kind, newer = resource.kind, tuple[str, ...]()
    if kind.types or kind.parts:
        named = (action for statement in directory.policies_on(resource) for action in statement.actions)
        newer = tuple(
            action
            for action in named
            if action.startswith(f"{kind.service}:") and "*" not in action and not actions.is_known(action)
        )
    for start, types in kind.parts.items():
        yield SearchSpace(resource.arn + start, _actions_on(kind, types) + newer, resource, None, True, landmarks)
    if own := _actions_on(kind, kind.types) + kind.actions + newer:
        yield SearchSpace(resource.arn, own, resource)


@cache
def _actions_on(kind: ResourceKind, types: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(action for name in types for action in actions.of(kind.service, name)))


@cache
def _unlisted_actions(service: str) -> tuple[str, ...]:
    """Return a service's actions that change an account's settings, create something, or read what is not listed."""
    tried = {action for kind in LISTED_TYPES[service] for action in actions.of(service, kind)}
    changing = filter(actions.writes, actions.of(service) if tried else ())
    reading = (action for kind in _UNLISTED_TYPES_WITH_DATA.get(service, ()) for action in actions.of(service, kind))
    return (
        *(action for action in changing if action not in tried or ":Create" in action),
        *sorted(set(reading) - tried),
    )


def others(directory: PolicyDirectory, caller: PossibleCaller, unlisted: Collection[str]) -> Iterator[SearchSpace]:
    """Yield spaces for what the estate does not list in the caller's account, in each service that it may use.

    The estate lacks some resources of the `unlisted` services, even of the types that it usually lists.
    """
    allowing = [statement for statement in (caller.actor.identity if caller.actor else UNLIMITED) if statement.allows]
    named = dict.fromkeys(
        action.partition(":")[0].lower()
        for statement in allowing
        for action in ("*" if statement.not_action else statement.actions)
    )
    in_policies = (pattern.split(":")[3:4] for statement in allowing for pattern in statement.resources or ())
    regions = sorted(
        {vpc.region for vpc in directory.estate.network.vpcs.values()}
        | {region for found in in_policies for region in found if re.fullmatch(r"[\w-]+", region)}
    )
    for service in (
        prefix for prefix in (*_TRIED_FIRST, *actions.services()) if any(like(pattern, prefix) for pattern in named)
    ):
        is_listed = service in LISTED_TYPES and (service not in unlisted or not LISTED_TYPES[service])
        calls = _unlisted_actions(service) if is_listed else actions.of(service)
        for region, account in itertools.product((*regions, ""), (caller.account, "")) if calls else ():
            yield SearchSpace(f"arn:aws:{service}:{region}:{account}:", calls, None, caller.account, True)
