"""Check what anyone can do in an account that is not theirs, directly or through identities that they can take over.

Access across accounts needs the resource's own policy to allow it, so only the callers that such a policy might mean
are searched. A tenant that can assume a role of a shared account is then followed through that role: to what it can do,
and to the further identities that it can escalate to.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial

from bulkhead.isolation.check_context import CheckContext
from bulkhead.isolation.checks import approvals
from bulkhead.isolation.findings import OUTSIDE, Finding, Grant
from bulkhead.isolation.iam import actions, evidence, search_spaces
from bulkhead.isolation.iam.callers import STRANGER, PossibleCaller, possible_callers
from bulkhead.isolation.iam.escalation import Foothold, escalations
from bulkhead.isolation.iam.evaluation import Decision, Statements
from bulkhead.isolation.iam.principals import PrincipalKind
from bulkhead.isolation.iam.search import Witness
from bulkhead.services.base.resources import Resource
from bulkhead.services.iam import ROLE
from bulkhead.spec import names
from bulkhead.spec.verification import Rule

Chain = Sequence[Witness]
"""A chain is the calls that lead to some access, in order. All but the last gain an identity."""


def check(context: CheckContext) -> Iterator[Finding | Grant]:
    """Yield every access across accounts, and a finding for each that is not approved."""
    return _AccessCheck(context).check()


class _AccessCheck:
    """One run of the check, which remembers the footholds that each tenant gains in shared accounts."""

    def __init__(self, context: CheckContext) -> None:
        self._context, self._search, self._directory = context, context.search, context.directory
        self._owner_of, self._tenants = context.ownership.accounts.get, context.ownership.tenants
        self._resources = [
            resource for resource in context.estate.access.resources.values() if self._owner_of(resource.account)
        ]
        self._possible_callers = cache(partial(possible_callers, self._directory))
        self._for_tenant = cache(partial(approvals.for_tenant, context))
        self._release = approvals.bucket(context, names.PLATFORM, "release") if context.lab else ""
        self._footholds: dict[str, dict[Foothold, Chain]] = defaultdict(dict)

    def check(self) -> Iterator[Finding | Grant]:
        for resource in self._resources:
            for caller in self._possible_callers(resource):
                source = self._owner_of(caller.account) or OUTSIDE
                if self._is_judged(source, resource):
                    yield from self._search_resource(source, caller, resource, ())
        for tenant in list(self._footholds):
            yield from self._follow_footholds(tenant)

    def _is_judged(self, source: str, resource: Resource) -> bool:
        """Return whether access from this owner to this resource is a matter for the check."""
        owner = self._owner_of(resource.account)
        if source in (owner, names.MANAGEMENT):
            return False
        if source == OUTSIDE:
            return owner != names.MANAGEMENT or resource.kind is ROLE  # Such a role leads into every account.
        return source in self._tenants or (owner in self._tenants and self._context.lab is not None)

    def _search_resource(
        self, source: str, caller: PossibleCaller, resource: Resource, chain: Chain
    ) -> Iterator[Finding | Grant]:
        """Search for all that a caller can do to a resource, having got this far by `chain`."""
        owner = str(self._owner_of(resource.account))
        approved: Statements = self._for_tenant(source) if source in self._tenants else ()
        if source == names.PLATFORM:
            approved = approvals.for_platform(self._context, owner)
        for space in search_spaces.of(self._directory, resource, self._landmarks(source, resource)):
            for witness in self._search.all(caller, space, approved):
                identity = self._directory.access.identities.get(resource.arn)
                # A role of a shared account is judged by what it can do.
                if identity and source in self._tenants and owner not in self._tenants:
                    self._footholds[source].setdefault(Foothold(identity.account, identity), (*chain, witness))
                yield from self._judge(source, owner, resource, (*chain, witness))

    def _follow_footholds(self, tenant: str) -> Iterator[Finding | Grant]:
        """Search from each identity that a tenant can hold in a shared account, until no new one is gained."""
        footholds, done = self._footholds[tenant], set[Foothold]()
        while foothold := next((candidate for candidate in footholds if candidate not in done), None):
            done.add(foothold)
            caller, chain = foothold.caller(self._search), footholds[foothold]
            for resource in self._reachable_from[foothold.account]:
                if self._owner_of(resource.account) != tenant:
                    yield from self._search_resource(tenant, caller, resource, chain)
            for gained, calls in escalations(self._search, foothold):
                footholds.setdefault(gained, (*chain, *calls))
            for space in search_spaces.others(self._directory, caller):
                if witness := self._search.first(caller, space):
                    owner, service = str(self._owner_of(foothold.account)), witness.request.action.partition(":")[0]
                    yield self._finding(Rule.PLATFORM_ACCESS, tenant, owner, f"use {service}", (*chain, witness))
                    break

    @cached_property
    def _reachable_from(self) -> dict[str, list[Resource]]:
        """Return the resources that each account's principals might act on: its own, and any that name it."""
        by_account = defaultdict(list)
        for resource in self._resources:
            for account in {resource.account, *(caller.account for caller in self._possible_callers(resource))}:
                by_account[account].append(resource)
        return by_account

    def _landmarks(self, source: str, resource: Resource) -> tuple[str, ...]:
        """Return a pattern for another tenant's part of the release bucket, so that the search tries it separately."""
        if resource.arn != self._release or not (
            other := next((tenant for tenant in self._tenants if tenant != source), None)
        ):
            return ()
        return (f"{resource.arn}/{approvals.release_prefixes(self._context, other)[1]}*",)

    def _judge(self, source: str, owner: str, resource: Resource, chain: Chain) -> Iterator[Finding | Grant]:
        """Yield the access that a chain gives, and a finding unless it is approved or only a step to something else."""
        witness, is_role = chain[-1], resource.kind is ROLE
        writes = actions.writes(witness.request.action)
        verb = "assume" if is_role else "use" if resource.kind.is_shared else "change" if writes else "read"
        what = self._context.by_owner(f"{verb} {resource.kind} {resource.name}")
        is_step = is_role and source in self._tenants and owner not in self._tenants
        if all(link.verdict.decision is Decision.ALLOWED for link in chain):
            yield Grant(source, owner, "iam", what, witness.approved or is_step)
        if not witness.approved and not is_step:
            rule, victim = self._rule(source, owner, resource, witness, writes)
            yield self._finding(rule, source, victim, what, chain)

    def _rule(self, source: str, owner: str, resource: Resource, witness: Witness, writes: bool) -> tuple[Rule, str]:
        """Return the rule that an access breaks, and the owner whom it harms."""
        if witness.request.principal.kind is PrincipalKind.SERVICE:
            return Rule.CONFUSED_DEPUTY, owner
        if source not in self._tenants:
            return Rule.OUTSIDE_ACCESS if source == OUTSIDE else Rule.PLATFORM_OVERREACH, owner
        if owner in self._tenants:
            return Rule.TENANT_ACCESS, owner
        if owner == names.AUDIT or any(resource.name == trail.bucket for trail in self._directory.access.trails):
            return Rule.AUDIT_ACCESS, owner
        if self._context.lab and (resource.arn == self._release or resource.name.startswith("release/")):
            part = self._context.by_owner(witness.request.resource).partition("/tenants/")[2].partition("/")[0]
            if writes or (part in self._tenants and part != source):
                return (Rule.RELEASE_WRITE, owner) if writes else (Rule.TENANT_ACCESS, part)
        return Rule.PLATFORM_ACCESS, owner

    def _finding(self, rule: Rule, source: str, target: str, what: str, chain: Chain) -> Finding:
        """Return the finding for a chain. If any of its calls is in doubt, the finding is undecided."""
        request, account = chain[-1].request, chain[0].request.principal.account
        who = source if source != OUTSIDE else "anyone" if account in (None, STRANGER) else f"the account {account}"
        who = f"{request.principal.text}, working for {who}," if rule is Rule.CONFUSED_DEPUTY else who
        steps = [step for link in chain for step in evidence.steps(link.request, link.verdict, link.chosen)]
        summary = f"{who} can call {request.action} on {request.resource}"
        summary += f", in {len(chain)} steps" if len(chain) > 1 else ""
        subject = f"{source if source != OUTSIDE or account in (None, STRANGER) else account} -> {target} {what}"
        if doubt := next((link.verdict for link in chain if link.verdict.decision is Decision.UNKNOWN), None):
            return Finding(
                Rule.UNDECIDED, subject, f"whether {summary} is not known: {doubt.reason}", steps, source, target
            )
        return Finding(rule, subject, summary, steps, source, target)
