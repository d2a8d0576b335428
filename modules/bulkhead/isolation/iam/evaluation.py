"""Evaluate one request against every kind of policy that bears on it.

The rules are AWS's. A Deny in any policy wins. Otherwise, each policy that limits the request must allow it: the SCPs
of every level, the endpoint's policy, the boundary and the session policy. And something must grant it: across accounts
both the identity's policies and the resource's, and within one account either.

A condition may be impossible to decide. The request is then evaluated twice, with every doubt falling against the
caller and then in their favour. The verdict is unknown only if the two disagree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any

from bulkhead.isolation.iam import reserved
from bulkhead.isolation.iam.patterns import Context, Undecidable, arn_like, expand, like
from bulkhead.isolation.iam.policies import Statement
from bulkhead.isolation.iam.principals import Principal, PrincipalKind, PrincipalMatch

Statements = Sequence[Statement]


class Decision(StrEnum):
    """The result of a request. Each member compares equal to its text in the JSON."""

    ALLOWED = "allowed"
    EXPLICIT_DENY = "explicit_deny"
    IMPLICIT_DENY = "implicit_deny"
    UNKNOWN = "unknown"


@dataclass(slots=True)
class IamRequest:
    """One call, with the statements of every policy that bears on it.

    For the boundary, the session and the endpoint, None means that there is no such policy, so nothing is limited. An
    empty list means that there is one, which allows nothing.
    """

    principal: Principal
    action: str
    resource: str
    resource_account: str | None
    context: Context
    identity: Statements = ()
    on_resource: Statements = ()
    boundary: Statements | None = None
    session: Statements | None = None
    endpoint: Statements | None = None
    scps: Sequence[Statements] = ()
    """There is one list of statements for each level of the organisation, root first."""
    rcps: Statements = ()
    """The RCPs of all levels are kept together. AWS's own allows everything at each, so only their denials count."""

    def statements(self) -> list[Statement]:
        """Return the statements of all the request's policies."""
        optional = (self.boundary, self.session, self.endpoint)
        policies = (self.identity, self.on_resource, *optional, *self.scps, self.rcps)
        return [statement for policy in policies if policy for statement in policy]

    def on(self, resource: str, account: str | None) -> "IamRequest":
        """Return the same request for another resource, which belongs to `account`."""
        return IamRequest(self.principal, self.action, resource, account, self.context, *self._policies())

    def in_context(self, context: Context) -> "IamRequest":
        """Return the same request with other condition keys."""
        return IamRequest(self.principal, self.action, self.resource, self.resource_account, context, *self._policies())

    def _policies(self) -> tuple[Any, ...]:
        """Return the remaining fields. Copying with these takes a fifth of the time of `dataclasses.replace`."""
        return self.identity, self.on_resource, self.boundary, self.session, self.endpoint, self.scps, self.rcps


@dataclass(frozen=True, slots=True)
class AllowedResources:
    """A part of the resources that were asked about: those that match all of `matching` and none of `excepting`."""

    matching: tuple[str, ...]
    excepting: tuple[str, ...]
    example: str

    def __str__(self) -> str:
        return " within ".join(self.matching) + (f" except {' and '.join(self.excepting)}" if self.excepting else "")


@dataclass(frozen=True, slots=True)
class IamVerdict:
    """A decision, with its reason and the statements that decided it."""

    decision: Decision
    reason: str
    statements: Statements = ()
    resources: Sequence[AllowedResources] = ()
    """If the resource had a wildcard and is allowed, this says for which of the resources that match it."""


def evaluate(request: IamRequest) -> IamVerdict:
    """Decide a request. AWS refuses some changes to what it manages itself, and the policies decide everything else."""
    if reason := reserved.refusal(request.action, request.resource):
        return IamVerdict(Decision.EXPLICIT_DENY, reason)
    return by_policies(request)


def by_policies(request: IamRequest) -> IamVerdict:
    """Decide a request by its policies alone.

    An undecidable condition makes it unknown only if the result hangs on it.
    """
    if request.action.lower() == "sts:getcalleridentity" and request.principal.account:
        return IamVerdict(Decision.ALLOWED, "this call needs no permission, and no policy can deny it")
    strict = _Evaluation(request, lenient=False)
    verdict = strict.verdict()
    if not strict.doubts or (lenient := _Evaluation(request, lenient=True).verdict()).decision == verdict.decision:
        return verdict
    reason = ". Also, ".join(list(dict.fromkeys(doubt for _, doubt in strict.doubts))[:3])
    if lenient.decision is not Decision.ALLOWED:
        reason += ". It is denied either way"
    return IamVerdict(Decision.UNKNOWN, reason, [statement for statement, _ in strict.doubts])


class _Evaluation:
    """One pass over a request's policies. If `lenient`, every doubt favours the caller, and otherwise none does."""

    def __init__(self, request: IamRequest, *, lenient: bool) -> None:
        self._request, self._lenient = request, lenient
        self._action = request.action.lower()
        self._denials: list[Statement] = []
        self.doubts: list[tuple[Statement, str]] = []

    def verdict(self) -> IamVerdict:
        request, principal = self._request, self._request.principal
        has_policies = principal.account is not None
        # The organisation's policies do not bind service-linked roles, and SCPs bind only an account's own.
        scps = request.scps if has_policies and not principal.is_service_linked else ()
        if not principal.is_service_linked and self._action != "kms:retiregrant":
            self._grants(request.rcps)

        limits = {f"the SCPs of level {level}": self._grants(level_scps) for level, level_scps in enumerate(scps)}
        if request.endpoint is not None:
            limits["the endpoint's policy"] = self._grants(request.endpoint)
        own_limits = {}
        if has_policies and request.boundary is not None:
            own_limits["the permissions boundary"] = self._grants(request.boundary)
        # A federated user has nothing but what its session policy passes on.
        if principal.kind is PrincipalKind.FEDERATED_USER or (
            principal.kind is PrincipalKind.SESSION and request.session is not None
        ):
            own_limits["the session policy"] = self._grants(request.session or ())
        identity = self._grants(request.identity) if has_policies else []
        on_resource = self._grants(request.on_resource)
        if self._denials:
            return IamVerdict(Decision.EXPLICIT_DENY, "a statement denies it", self._denials)

        named = max(map(self._principal_match, on_resource), default=PrincipalMatch.NONE)
        foreign = not has_policies or request.resource_account != principal.account
        needed = limits
        if foreign or self._needs_its_own_policy():
            needed["the resource's policy"] = on_resource
        # Within an account, the more closely a resource's policy names the principal, the less else must agree.
        if has_policies and (foreign or named < PrincipalMatch.ITSELF):
            needed |= own_limits
            if principal.kind is not PrincipalKind.ROOT and (foreign or named < PrincipalMatch.ROLE):
                needed["the identity's policies"] = identity
        for name, grants in needed.items():
            if not grants:
                return IamVerdict(Decision.IMPLICIT_DENY, f"nothing in {name} allows it")
        deciding = [*identity, *on_resource]
        return IamVerdict(
            Decision.ALLOWED, "a statement allows it" if deciding else "the root user needs no policy", deciding
        )

    def _needs_its_own_policy(self) -> bool:
        """Return whether the resource is a KMS key or a role's trust, which must allow even its own account."""
        service, _, resource = self._request.resource.partition(":")[2].partition(":")[2].partition(":")
        if service == "kms":
            return self._action.startswith("kms:") and ":key/" in resource
        return service == "iam" and self._action.startswith("sts:") and ":role/" in resource

    def _grants(self, statements: Statements) -> list[Statement]:
        """Return the statements that allow the request, and record those that deny it."""
        grants: list[Statement] = []
        for statement in statements:
            if self._applies(statement):
                (grants if statement.allows else self._denials).append(statement)
        return grants

    def _applies(self, statement: Statement) -> bool:
        """Return whether a statement matches the action, the principal, the resource and the context.

        Record any doubt.
        """
        if _lists_action(statement.actions, self._action) == statement.not_action:
            return False
        request = self._request
        surely, perhaps = principal_match(statement, request)
        if perhaps is PrincipalMatch.NONE:
            return False
        doubt = None if surely is perhaps else _doubt_about_principal(statement)
        try:
            if not covers(statement, request.resource, request.context):
                return False
        except Undecidable as error:
            doubt, surely = str(error), PrincipalMatch.NONE
        for condition in statement.conditions:
            try:
                if not condition.holds(request.context, variables=statement.variables):
                    return False
            except Undecidable as error:
                doubt, surely = str(error), PrincipalMatch.NONE
        if doubt:
            self.doubts.append((statement, doubt))
        return surely is not PrincipalMatch.NONE or statement.allows == self._lenient

    def _principal_match(self, grant: Statement) -> PrincipalMatch:
        surely, perhaps = principal_match(grant, self._request)
        return perhaps if self._lenient else surely


@lru_cache(maxsize=8192)
def _lists_action(patterns: tuple[str, ...], action: str) -> bool:
    """Return whether one of a statement's patterns matches the action, which is in lower case."""
    return any(like(pattern.lower(), action) for pattern in patterns)


def covers(statement: Statement, resource: str, context: Context) -> bool:
    """Return whether the statement's Resource or NotResource covers the resource.

    Raise Undecidable if that depends on a variable whose value is unknown.
    """
    if statement.resources is None:
        return True
    doubt = None
    for text in statement.resources:
        try:
            if (pattern := expand(text, context) if statement.variables else text) and arn_like(pattern, resource):
                return not statement.not_resource
        except Undecidable as error:
            if (pattern := expand(text, context, loosely=True)) and arn_like(pattern, resource):
                doubt = error
    if doubt:
        raise doubt
    return statement.not_resource


def principal_match(statement: Statement, request: IamRequest) -> tuple[PrincipalMatch, PrincipalMatch]:
    """Return how closely the statement surely names the request's principal, and how closely it may."""
    if statement.principals is None:
        return PrincipalMatch.ITSELF, PrincipalMatch.ITSELF
    surely, perhaps = request.principal.named_by(statement.principals, request.context)
    if not statement.not_principal:
        return max(surely, default=PrincipalMatch.NONE), max(surely | perhaps, default=PrincipalMatch.NONE)
    # A Deny with NotPrincipal always applies to a principal that has a permissions boundary.
    if not (surely or perhaps) or (not statement.allows and request.boundary is not None):
        return PrincipalMatch.ITSELF, PrincipalMatch.ITSELF
    # Listing an account spares only its root user. The guide's example lists it with Bob, and denies everyone else.
    if not statement.allows and surely | perhaps == {PrincipalMatch.ACCOUNT}:
        return PrincipalMatch.ITSELF, PrincipalMatch.ITSELF
    # A service may check the account, the role and the session each on its own, and AWS does not say which do.
    return PrincipalMatch.NONE, PrincipalMatch.NONE if surely >= request.principal.levels else PrincipalMatch.ITSELF


def _doubt_about_principal(statement: Statement) -> str:
    if statement.not_principal:
        return "NotPrincipal may need to list the account too, and for a role both the role and its session"
    if "CanonicalUser" in (statement.principals or ()):
        return "it depends on whose the canonical user ID is"
    return "the Principal may name this caller in another form: as a session, as the user behind one, or as an account"
