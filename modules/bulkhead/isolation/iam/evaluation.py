"""One request against every kind of policy that bears on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import Any

from bulkhead.isolation.iam import reserved
from bulkhead.isolation.iam.patterns import Context, Undecidable, arn_like, expand, like
from bulkhead.isolation.iam.policies import Statement
from bulkhead.isolation.iam.principals import Kind, Naming, Principal

Statements = Sequence[Statement]


class Decision(StrEnum):
    ALLOWED = "allowed"
    EXPLICIT_DENY = "explicit_deny"
    IMPLICIT_DENY = "implicit_deny"
    UNKNOWN = "unknown"


@dataclass(slots=True)
class Request:
    """For a boundary, a session or an endpoint, None means that there is no such policy to limit the request."""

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
    """The statements of each level of the organisation, root first."""
    rcps: Statements = ()
    """Of all levels together: AWS's own RCP allows everything at each, so only their denials count."""

    def statements(self) -> list[Statement]:
        optional = (self.boundary, self.session, self.endpoint)
        policies = (self.identity, self.on_resource, *optional, *self.scps, self.rcps)
        return [statement for policy in policies if policy for statement in policy]

    def on(self, resource: str, account: str | None) -> "Request":
        """Return the same request for another resource, which belongs to `account`."""
        return Request(self.principal, self.action, resource, account, self.context, *self._policies())

    def in_context(self, context: Context) -> "Request":
        """Return the same request with other condition keys."""
        return Request(self.principal, self.action, self.resource, self.resource_account, context, *self._policies())

    def _policies(self) -> tuple[Any, ...]:
        """Return the remaining fields. Copying with these takes a fifth of the time of `dataclasses.replace`."""
        return self.identity, self.on_resource, self.boundary, self.session, self.endpoint, self.scps, self.rcps


@dataclass(frozen=True, slots=True)
class AllowedResources:
    """Of the resources that were asked about, those that match all of `matching` and none of `excepting`."""

    matching: tuple[str, ...]
    excepting: tuple[str, ...]
    example: str

    def __str__(self) -> str:
        return " within ".join(self.matching) + (f" except {' and '.join(self.excepting)}" if self.excepting else "")


@dataclass(frozen=True, slots=True)
class Verdict:
    decision: Decision
    reason: str
    statements: Statements = ()
    resources: Sequence[AllowedResources] = ()
    """Where a resource with a wildcard is allowed: for which of those that match it."""


def evaluate(request: Request) -> Verdict:
    if reason := reserved.refusal(request.action, request.resource):
        return Verdict(Decision.EXPLICIT_DENY, reason)
    return by_policies(request)


def by_policies(request: Request) -> Verdict:
    """A condition that cannot be decided makes the verdict unknown only if the verdict hangs on it."""
    if request.action.lower() == "sts:getcalleridentity" and request.principal.account:
        return Verdict(Decision.ALLOWED, "this call needs no permission, and no policy can deny it")
    strict = _Evaluation(request, lenient=False)
    verdict = strict.verdict()
    if not strict.doubts or (lenient := _Evaluation(request, lenient=True).verdict()).decision == verdict.decision:
        return verdict
    reason = ". Also, ".join(list(dict.fromkeys(doubt for _, doubt in strict.doubts))[:3])
    if lenient.decision is not Decision.ALLOWED:
        reason += ". It is denied either way"
    return Verdict(Decision.UNKNOWN, reason, [statement for statement, _ in strict.doubts])


class _Evaluation:
    """With `lenient`, every doubt falls the caller's way; without it, every doubt falls against them."""

    def __init__(self, request: Request, *, lenient: bool) -> None:
        self._request, self._lenient = request, lenient
        self._action = request.action.lower()
        self._denials: list[Statement] = []
        self.doubts: list[tuple[Statement, str]] = []

    def verdict(self) -> Verdict:
        request, principal = self._request, self._request.principal
        has_policies = principal.account is not None
        # The organisation's policies do not bind service-linked roles, and SCPs bind only an account's own.
        scps = request.scps if has_policies and not principal.is_service_linked else ()
        if not principal.is_service_linked and self._action != "kms:retiregrant":
            self._grants(request.rcps)

        limits = {f"the SCPs of level {level}": self._grants(each) for level, each in enumerate(scps)}
        if request.endpoint is not None:
            limits["the endpoint's policy"] = self._grants(request.endpoint)
        own_limits = {}
        if has_policies and request.boundary is not None:
            own_limits["the permissions boundary"] = self._grants(request.boundary)
        # A federated user has nothing but what its session policy passes on.
        if principal.kind is Kind.FEDERATED_USER or (principal.kind is Kind.SESSION and request.session is not None):
            own_limits["the session policy"] = self._grants(request.session or ())
        identity = self._grants(request.identity) if has_policies else []
        on_resource = self._grants(request.on_resource)
        if self._denials:
            return Verdict(Decision.EXPLICIT_DENY, "a statement denies it", self._denials)

        named = max(map(self._naming, on_resource), default=Naming.NONE)
        foreign = not has_policies or request.resource_account != principal.account
        needed = limits
        if foreign or self._needs_its_own_policy():
            needed["the resource's policy"] = on_resource
        # Within an account, the more closely a resource's policy names the principal, the less else must agree.
        if has_policies and (foreign or named < Naming.ITSELF):
            needed |= own_limits
            if principal.kind is not Kind.ROOT and (foreign or named < Naming.ROLE):
                needed["the identity's policies"] = identity
        for name, grants in needed.items():
            if not grants:
                return Verdict(Decision.IMPLICIT_DENY, f"nothing in {name} allows it")
        deciding = [*identity, *on_resource]
        return Verdict(
            Decision.ALLOWED, "a statement allows it" if deciding else "the root user needs no policy", deciding
        )

    def _needs_its_own_policy(self) -> bool:
        """A key and a role's trust admit nobody by identity policy alone, not even in their own account."""
        service, _, resource = self._request.resource.partition(":")[2].partition(":")[2].partition(":")
        if service == "kms":
            return self._action.startswith("kms:") and ":key/" in resource
        return service == "iam" and self._action.startswith("sts:") and ":role/" in resource

    def _grants(self, statements: Statements) -> list[Statement]:
        """The statements that allow the request. Those that deny it are noted."""
        grants: list[Statement] = []
        for statement in statements:
            if self._applies(statement):
                (grants if statement.allows else self._denials).append(statement)
        return grants

    def _applies(self, statement: Statement) -> bool:
        if _lists_action(statement.actions, self._action) == statement.not_action:
            return False
        request = self._request
        surely, perhaps = naming(statement, request)
        if perhaps is Naming.NONE:
            return False
        doubt = None if surely is perhaps else _doubt_about_naming(statement)
        try:
            if not covers(statement, request.resource, request.context):
                return False
        except Undecidable as error:
            doubt, surely = str(error), Naming.NONE
        for condition in statement.conditions:
            try:
                if not condition.holds(request.context, variables=statement.variables):
                    return False
            except Undecidable as error:
                doubt, surely = str(error), Naming.NONE
        if doubt:
            self.doubts.append((statement, doubt))
        return surely is not Naming.NONE or statement.allows == self._lenient

    def _naming(self, grant: Statement) -> Naming:
        surely, perhaps = naming(grant, self._request)
        return perhaps if self._lenient else surely


@lru_cache(maxsize=8192)
def _lists_action(patterns: tuple[str, ...], action: str) -> bool:
    """Return whether one of a statement's patterns matches the action, which is in lower case."""
    return any(like(pattern.lower(), action) for pattern in patterns)


def covers(statement: Statement, resource: str, context: Context) -> bool:
    """Raises Undecidable if that hangs on a variable whose value is unknown."""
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


def naming(statement: Statement, request: Request) -> tuple[Naming, Naming]:
    """Return how closely the statement surely names the request's principal, and how closely it may."""
    if statement.principals is None:
        return Naming.ITSELF, Naming.ITSELF
    surely, perhaps = request.principal.named_by(statement.principals, request.context)
    if not statement.not_principal:
        return max(surely, default=Naming.NONE), max(surely | perhaps, default=Naming.NONE)
    # A Deny with NotPrincipal always applies to a principal that has a permissions boundary.
    if not (surely or perhaps) or (not statement.allows and request.boundary is not None):
        return Naming.ITSELF, Naming.ITSELF
    # Listing an account spares only its root user. The guide's example lists it with Bob, and denies everyone else.
    if not statement.allows and surely | perhaps == {Naming.ACCOUNT}:
        return Naming.ITSELF, Naming.ITSELF
    # A service may check the account, the role and the session each on its own, and AWS does not say which do.
    return Naming.NONE, Naming.NONE if surely >= request.principal.levels else Naming.ITSELF


def _doubt_about_naming(statement: Statement) -> str:
    if statement.not_principal:
        return "NotPrincipal may need to list the account too, and for a role both the role and its session"
    if "CanonicalUser" in (statement.principals or ()):
        return "it depends on whose the canonical user ID is"
    return "the Principal may name this caller in another form: as a session, as the user behind one, or as an account"
