"""The condition keys that a caller can choose, and enough values of each to get every result from its conditions.

A condition protects a resource only if the caller cannot satisfy it. A caller can send any ExternalId or tag, but
cannot fake its own account, or send from a VPC that it has no way into. This module draws that line for the search.
"""

import itertools
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from bulkhead.estate import ranges
from bulkhead.isolation.iam.callers import COGNITO, STRANGER, PossibleCaller, is_source_key
from bulkhead.isolation.iam.conditions import Condition, timestamp
from bulkhead.isolation.iam.directory import PolicyDirectory
from bulkhead.isolation.iam.evaluation import IamRequest
from bulkhead.isolation.iam.pattern_examples import examples
from bulkhead.isolation.iam.patterns import Undecidable, expand, like
from bulkhead.isolation.iam.principals import PrincipalKind
from bulkhead.services import table
from bulkhead.services.base.resources import Resource

Value = str | tuple[str, ...] | None
"""A key's value is text, several texts for a multivalued key, or None if the request lacks the key."""

_MAX_VALUE_SETS = 4096


@dataclass(frozen=True, slots=True)
class _PublicIssuer:
    """An issuer that gives tokens to anyone who opens an account with it."""

    subject_start: str = ""
    """Each subject starts like this, and continues with a name that anyone can register."""
    holder: str = r"[^*?/:]+([/:]|$)"
    """This matches as much of the rest as it takes to name one holder."""
    naming_claims: tuple[str, ...] = ()
    """These claims also name one holder. Any other, such as a branch, is the same for many."""


# One repository is a holder. All those of an organisation are not, as any member may be able to create one.
_ONE_REPOSITORY = r"[^*?:]+/[^*?:]+(:|$)"
PUBLIC_ISSUERS = {
    "accounts.google.com": _PublicIssuer(naming_claims=("aud", "email", "oaud")),
    "app.terraform.io": _PublicIssuer("organization:"),
    COGNITO: _PublicIssuer(naming_claims=("aud",)),
    "gitlab.com": _PublicIssuer("project_path:", _ONE_REPOSITORY, ("project_id", "user_id", "user_login")),
    "token.actions.githubusercontent.com": _PublicIssuer(
        "repo:", _ONE_REPOSITORY, ("actor", "actor_id", "job_workflow_ref", "repository", "repository_id")
    ),
}
# AWS sets these, or leaves them out, whatever the caller does.
_SET_BY_AWS = frozenset(
    (
        "aws:principalaccount",
        "aws:principalarn",
        "aws:principalisawsservice",
        "aws:principalservicename",
        "aws:principaltype",
        "aws:resourceaccount",
        "aws:username",
        "kms:calleraccount",
        "s3:resourceaccount",
    )
)


class CallerChoices:
    """The choices that callers have in one estate.

    A key that is not known to be fixed is assumed to be the caller's to choose. That can only add to what is found.
    """

    def __init__(self, directory: PolicyDirectory) -> None:
        self._access, self._network = directory.access, directory.estate.network
        read, service = directory.estate.services_read, table.service_of("s3.AccessPoint")
        self._sees_access_points = read is None or (service is not None and service.name in read)

    def is_fixed(self, key: str, caller: PossibleCaller, request: IamRequest, resource: Resource | None) -> bool:
        """Return whether the key's value, or its absence, is out of the caller's hands."""
        if key.startswith("aws:principaltag/") or key == "aws:userid":  # A session can be given any tags and name.
            return request.principal.kind is not PrincipalKind.SESSION and caller.actor is not None
        if key in request.context or key in _SET_BY_AWS:
            return True
        if key.startswith("aws:principalorg"):  # An outside account may be in an organisation of its own.
            return request.principal.account is None or (caller.account == STRANGER and not self._access.accounts)
        return ":resourcetag/" in key and resource is not None and resource.tags is not None

    def values(
        self, key: str, conditions: Sequence[Condition], caller: PossibleCaller, request: IamRequest
    ) -> list[Value]:
        """Return values that the caller could give the key, enough to get every result from the conditions on it.

        Raise Undecidable if no finite list would do.
        """
        texts = [
            (condition, text)
            for condition in conditions
            for value in condition.values
            if (text := expand(value, request.context)) is not None
        ]
        if key.startswith("s3:dataaccesspoint") and all(
            "not" not in condition.operator.lower() for condition in conditions
        ):
            return self._own_access_points(key, texts, caller)
        if key == "aws:userid":
            return [*self._user_ids(texts, caller, request)]
        if key in ("aws:currenttime", "aws:epochtime"):  # Only the present and the future count.
            if any(condition.family not in ("date", "numeric", "null") for condition in conditions):
                raise Undecidable(f"{key} is compared as text")
            now = Decimal(int(time.time()))
            return [
                str(now),
                *(later for later in _boundary_values(texts) if later[-1:].isdigit() and Decimal(later) > now),
            ]
        if (
            caller.issuer
            and key.startswith(caller.issuer)
            and (claims := _claims(caller.issuer, key, texts)) is not None
        ):
            return claims
        is_service = request.principal.kind is PrincipalKind.SERVICE
        absent: list[Value] = [] if is_service and key.startswith("aws:source") else [None]
        if key in ("aws:sourceaccount", "aws:sourceowner"):
            return [*absent, caller.account]
        if key.startswith("aws:sourceorg"):
            home = self._access.accounts.get(caller.account)
            if home or caller.account == STRANGER:
                own = (home.path if key.endswith("paths") else home.organization_id) if home else "o-stranger"
                return [*absent, own]
            # The account's organisation is not known, so it may be the one that the policy names.
            return [*absent, *(value for value in _boundary_values(texts) if not self._is_of_the_organization(value))]
        if key == "aws:sourcearn" or (is_service and is_source_key(key)):
            return [*absent, *self._own_arns(texts, caller)]
        found = [
            candidate for candidate in _boundary_values(texts) if self._can_present(key, candidate, caller, request)
        ]
        if not all(condition.quantified for condition in conditions):
            return [None, *found]
        # A quantified condition turns on one member of a set, so no set need be larger than their count.
        sets = (subset for size in range(len(conditions)) for subset in itertools.combinations(found, size + 1))
        if len(listed := list(itertools.islice(sets, _MAX_VALUE_SETS))) == _MAX_VALUE_SETS:
            raise Undecidable(f"the conditions on {key} can be met in too many ways to try")
        return [None, *listed]

    def _own_arns(self, texts: Sequence[tuple[Condition, str]], caller: PossibleCaller) -> list[str]:
        patterns = (*_patterns(texts), f"arn:*:*:*:{caller.account}:*", "arn:aws:s3:::*", "arn:aws:s3:*/*")
        return [arn for arn in examples(patterns, "arn:") if self._may_own(caller, arn)]

    def _own_access_points(
        self, key: str, texts: Sequence[tuple[Condition, str]], caller: PossibleCaller
    ) -> list[Value]:
        """Return values for the caller's own access points. Any other admits it only by a policy that is judged."""
        if not self._sees_access_points:
            raise Undecidable("it leaves the decision to access points, which were not read")
        return [None, *(self._own_arns(texts, caller) if key.endswith("arn") else [caller.account])]

    def _is_of_the_organization(self, value: str) -> bool:
        return any(member.organization_id in value for member in self._access.accounts.values())

    def _user_ids(
        self, texts: Sequence[tuple[Condition, str]], caller: PossibleCaller, request: IamRequest
    ) -> list[str]:
        """Return values of aws:userid.

        It is a role's ID, which nobody can choose, and a session's name, which they can.
        """
        if caller.actor:
            own = [str(request.context.get("aws:userid")).partition(":")[0]]
        else:
            known = {identity.unique_id: identity.account for identity in self._access.identities.values()}
            named = (found for _, text in texts for found in re.findall(r"A[A-Z0-9]{3,}", text))
            own = [
                "AROAEXAMPLE",
                caller.account,
                *(unique_id for unique_id in named if known.get(unique_id, STRANGER) == caller.account),
            ]
        return [*own[1:], *(user_id for role_id in own for user_id in examples(_patterns(texts), f"{role_id}:"))]

    def _may_own(self, caller: PossibleCaller, arn: str) -> bool:
        """Return whether a resource with this ARN could be the caller's."""
        parts = arn.split(":", 5)
        if len(parts) == 6 and parts[2:5] == ["s3", "", ""]:  # Anyone can take a bucket name that is free.
            bucket = self._access.resources.get(arn.partition("/")[0])
            return bucket is None or bucket.account == caller.account
        # A policy may write a bucket as arn:aws:s3:*:*:NAME, but no bucket's ARN has a region or an account.
        return len(parts) == 6 and parts[4] == caller.account and (parts[2] != "s3" or "/" in parts[5])

    def _can_present(self, key: str, value: str, caller: PossibleCaller, request: IamRequest) -> bool:
        """Return whether the caller could make a request in which the key has this value."""
        if key.startswith("aws:principalorg"):
            return not self._is_of_the_organization(value)
        if key.startswith("aws:vpceorg"):
            return caller.account in self._access.accounts or not self._is_of_the_organization(value)
        if key == "aws:vpceaccount":
            vpc_ids = {vpc.id for vpc in self._network.vpcs.values() if vpc.account == value}
            theirs = (endpoint.id for endpoint in self._network.endpoints.values() if endpoint.vpc_id in vpc_ids)
            return value == caller.account or any(
                self._can_present("aws:sourcevpce", endpoint_id, caller, request) for endpoint_id in theirs
            )
        if key == "aws:sourceip":
            with suppress(ValueError):
                return self._public_addresses.get(ranges.parse_address(value), caller.account) == caller.account
        if key not in ("aws:sourcevpc", "aws:sourcevpce"):
            return True
        endpoint = self._network.endpoints.get(value)
        if not (vpc := self._network.vpcs.get(endpoint.vpc_id if endpoint else value)):
            return caller.account == STRANGER or not value.startswith("vpc")
        # A call through another VPC's interface endpoint bears that VPC's ID.
        service = request.action.partition(":")[0]
        shared = (
            candidate
            for candidate in ([endpoint] if endpoint else self._network.endpoints.values())
            if candidate.vpc_id == vpc.id
        )
        usable = any(candidate.type == "interface" and service in candidate.service.split(".") for candidate in shared)
        return vpc.account == caller.account or (usable and caller.account in self._neighbours[vpc.id])

    @cached_property
    def _public_addresses(self) -> dict[int, str]:
        """Return the account that holds each of the estate's public addresses."""
        return {
            public: interface.subnet.vpc.account
            for interface in self._network.interfaces
            for public in interface.public.values()
        }

    @cached_property
    def _neighbours(self) -> dict[str, set[str]]:
        """Return the accounts that may have a way into each VPC, over a peering or a transit gateway."""
        found, vpcs = defaultdict[str, set[str]](set), self._network.vpcs
        for peering in self._network.peerings.values():
            for vpc_id in peering.accounts if peering.state == "active" else ():
                found[vpc_id].update(peering.accounts.values())
        attached = [
            vpcs[attachment.resource_id]
            for attachment in self._network.attachments.values()
            if attachment.resource_id in vpcs
        ]
        for vpc in attached:
            found[vpc.id].update(other.account for other in attached)
        return found


def _claims(issuer: str, key: str, texts: Sequence[tuple[Condition, str]]) -> list[Value] | None:
    """Return what a claim in a stranger's token may say, or None if it may say anything.

    A stranger can register any name with the issuer, except those that the policy spells out, which are taken.
    """
    claim = key.removeprefix(f"{issuer}:")
    public = PUBLIC_ISSUERS.get(issuer)
    names_a_holder = claim in ("sub", *public.naming_claims) if public else claim not in ("amr", "aud")
    if issuer.startswith("oidc.eks.") or not names_a_holder:
        return None
    form = public if public and claim == "sub" else _PublicIssuer()
    start, holder = form.subject_start, _ONE_REPOSITORY if claim == "repository" else form.holder
    spelt = (re.match(start + holder, text) for _, text in texts)
    taken = tuple(match[0] + "*" * bool(match[1]) for match in spelt if match)
    return [
        claimed
        for claimed in examples((*_patterns(texts), *taken), start)
        if not any(like(name, claimed) for name in taken)
    ]


def _patterns(texts: Iterable[tuple[Condition, str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(pattern for condition, text in texts for pattern in condition.patterns(text)))


def _boundary_values(texts: Sequence[tuple[Condition, str]]) -> list[str]:
    """Return values on each side of every boundary that the conditions draw."""
    found, numbers = [], set()
    for condition, text in texts:
        with suppress(ValueError, ArithmeticError):  # Such a condition is undecidable for any value.
            if condition.family == "bool":
                found += ["true", "false"]
            elif condition.family in ("numeric", "date"):
                numbers.add(Decimal(text if condition.family == "numeric" else int(timestamp(text))) + 0)
            elif condition.family == "ip":
                first, last = ranges.parse_cidr(text)
                near = (first, last, first - 1, last + 1, first + 1)
                found += [
                    ranges.format_address(edge) for edge in (*near, 1, ranges.IPV6[0]) if 0 <= edge <= ranges.IPV6[1]
                ]
    if points := sorted(number for number in numbers if number.is_finite()):
        between = ((low + high) / 2 for low, high in itertools.pairwise(points))
        found += map(str, (*points, *between, points[0] - 1, points[-1] + 1))
    if (patterns := _patterns(texts)) or not found:
        start = "arn:" if all(condition.family in ("arn", "null") for condition, _ in texts) and patterns else ""
        found += [*examples((*patterns, *["arn:*:*:*:*:*"] * bool(start)), start), *([""] if "" in patterns else [])]
    return list(dict.fromkeys(found))
