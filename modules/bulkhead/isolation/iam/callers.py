"""Work out who might be calling a resource from outside its account.

Access across accounts must be allowed by the resource's own policy. So its Principal elements, and the conditions that
narrow a `*`, give a short list of everyone who is worth searching for.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bulkhead.isolation.iam import deputies
from bulkhead.isolation.iam.directory import UNLIMITED, Actor, PolicyDirectory
from bulkhead.isolation.iam.evaluation import Statements
from bulkhead.isolation.iam.pattern_examples import examples
from bulkhead.isolation.iam.policies import Statement
from bulkhead.isolation.iam.principals import principal
from bulkhead.services.base.aws_accounts import LOAD_BALANCER_LOG_ACCOUNTS
from bulkhead.services.base.resources import Resource
from bulkhead.services.iam import ROLE

STRANGER = "999999999999"  # This stands for an account that anyone could open.
COGNITO = "cognito-identity.amazonaws.com"

_CALLER_KEYS = ("aws:principalaccount", "kms:calleraccount", "aws:principalarn")
_SOURCE_KEYS = ("aws:sourceaccount", "aws:sourceowner", "aws:sourcearn")
_NETWORK_KEYS = ("aws:sourcevpc", "aws:sourcevpce")
NAME_KEYS = ("aws:principalarn", "aws:username", "aws:principaltype", "aws:userid")


@dataclass(frozen=True, slots=True)
class PossibleCaller:
    """Someone who may make a request: any principal of an account, one known principal, or a service."""

    account: str
    """The request is made on behalf of this account. A service works for the account whose resource it serves."""
    actor: Actor | None = None
    """None stands for any principal of the account, present or future, with any policy that the account gives it."""
    issuer: str = ""
    """If set, this identity provider is not the estate's own, so it may give a token to anyone."""
    provider: str = ""
    """This is the name of the identity provider, or the ID of the identity pool, whose users these are."""
    service: str = ""
    """This service of AWS's makes the request."""
    doubt: str = ""
    """If set, this says why it is not known that these callers are outsiders."""

    def actors(self, relevant: Statements) -> Iterator[Actor]:
        """Yield one principal of each kind that these statements can tell apart."""
        if self.actor:
            yield self.actor
            return
        home = f"arn:aws:iam::{self.account}:"
        arns = [f"{home}role/any-role"]
        named = (entry for statement in relevant for entry in (statement.principals or {}).get("AWS", ()))
        arns += [entry for entry in named if f"::{self.account}:" in entry and not entry.endswith(":root")]
        if any(statement.not_principal for statement in relevant):  # Listing an account spares only its root user.
            arns.append(f"{home}root")
        asked = [
            condition
            for statement in relevant
            for condition in statement.conditions
            if condition.key.lower() in NAME_KEYS
        ]
        if asked or any("${aws:username" in text.lower() for statement in relevant for text in statement.texts()):
            values = ((condition.key.lower(), value) for condition in asked for value in condition.values)
            patterns = tuple(f"*:user/{value}" if key == "aws:username" else value for key, value in values)
            arns += [arn for kind in ("role/", "user/") for arn in examples(patterns, home + kind, ":")]
            arns += [f"{home}root", *examples(patterns, f"arn:aws:sts::{self.account}:federated-user/", ":")]
        for arn in dict.fromkeys(arns):
            try:
                yield Actor(principal(arn), UNLIMITED)
            except ValueError:  # The ARN is a group's, or has a wildcard, so it names nobody.
                continue


def is_source_key(key: str) -> bool:
    """Return whether a service fills this key with the resource that it is working for."""
    return key in _SOURCE_KEYS or (key.startswith("kms:encryptioncontext:") and key.endswith("arn"))


def possible_callers(directory: PolicyDirectory, resource: Resource) -> list[PossibleCaller]:
    """Return everyone outside its account whom a resource's own policies might let in. Nobody else can get in."""
    callers: dict[tuple[str, str, str], PossibleCaller] = {}
    for statement in directory.policies_on(resource):
        if statement.allows:
            for caller in _meant_by(directory, resource, statement):
                if caller.account != resource.account:
                    who = caller.actor.principal.text if caller.actor else ""
                    callers.setdefault((caller.account, who, caller.provider), caller)
    return list(callers.values())


def _meant_by(directory: PolicyDirectory, resource: Resource, statement: Statement) -> Iterator[PossibleCaller]:
    """Yield the accounts, services and identity providers that one statement may allow."""
    named = statement.principals or {}
    if statement.not_principal or "*" in named.get("AWS", ()):
        accounts = _accounts(directory, statement, service=False)
        if STRANGER in accounts and resource.kind.admits_anonymous:
            yield PossibleCaller(STRANGER, Actor(principal("anonymous")))
        yield from map(PossibleCaller, accounts)
    else:
        for account in _account_ids_in(" ".join(named.get("AWS", ()))):
            if resource.kind.service == "s3" and account in LOAD_BALANCER_LOG_ACCOUNTS.values():
                yield from _deputies(directory, statement, deputies.LOAD_BALANCER_LOGS, Actor(principal(account)))
            else:
                yield PossibleCaller(account)
    for service in _services(directory, resource, statement):
        if deputies.works_across_accounts(service, resource):
            actor = Actor(replace(principal("any.amazonaws.com"), text=service))
            yield from _deputies(directory, statement, service, actor)
    for provider in named.get("Federated", ()):
        yield from _federated(directory, resource, statement, provider)


def _deputies(directory: PolicyDirectory, statement: Statement, service: str, actor: Actor) -> Iterator[PossibleCaller]:
    """Yield a service once for each account that it may be working for."""
    for account in _accounts(directory, statement, service=True):
        if deputies.may_use(service, account, statement):
            yield PossibleCaller(account, actor, service=service)


def _federated(directory: PolicyDirectory, role: Resource, statement: Statement, arn: str) -> Iterator[PossibleCaller]:
    """Yield the users of an identity provider."""
    actor, name = Actor(replace(principal("accounts.google.com"), text=arn)), arn.partition("-provider/")[2] or arn
    if ":saml-provider/" in arn:
        # Only Identity Center can make a role under this path, and whom it signs in is judged by its assignments.
        if ":role/aws-reserved/sso.amazonaws.com/" not in role.arn:
            yield PossibleCaller(STRANGER, actor, provider=name, doubt=_not_named(f"the SAML provider {name}"))
    elif name in directory.access.issuers:
        yield PossibleCaller(directory.access.issuers[name], actor, provider=name)
    else:
        yield PossibleCaller(STRANGER, actor, name.lower(), name)
    if name == COGNITO:
        yield from _pool_users(directory, statement, actor)


def _pool_users(directory: PolicyDirectory, statement: Statement, actor: Actor) -> Iterator[PossibleCaller]:
    """Yield the users of each identity pool that a statement names. The guests of the estate's own are entrances."""

    def values_of(claim: str) -> list[str]:
        tests = (test for test in statement.conditions if test.key.lower() == f"{COGNITO}:{claim}")
        return [value for test in tests if "not" not in test.operator.lower() for value in test.values]

    for pool_id in (value for value in values_of("aud") if "*" not in value):
        user = replace(actor, facts={f"{COGNITO}:aud": pool_id})
        if pool := directory.identity_pools.get(pool_id):
            yield PossibleCaller(pool.account, user, provider=pool.arn)
        elif "unauthenticated" in values_of("amr"):
            yield PossibleCaller(STRANGER, user, provider=f"guests/{pool_id}")
        else:
            yield PossibleCaller(STRANGER, user, provider=pool_id, doubt=_not_named(f"the identity pool {pool_id}"))


def _not_named(provider: str) -> str:
    return f"it is not known whom {provider} signs in; if only your own people, list it under `identity_providers`"


def _services(directory: PolicyDirectory, resource: Resource, statement: Statement) -> Iterator[str]:
    """Yield the services that a statement may allow."""
    named = statement.principals or {}
    if resource.kind is ROLE:  # A role cannot be passed to a service from another account.
        return
    yield from named.get("Service", ())
    if statement.not_principal or "*" in named.get("AWS", ()):
        for condition in (
            condition for statement in directory.policies_on(resource) for condition in statement.conditions
        ):
            if condition.key.lower().startswith(("aws:principalservicename", "aws:principalisawsservice")):
                yield from (
                    "any.amazonaws.com",
                    *(value.replace("*", "any") for value in condition.values if "." in value),
                )


def _accounts(directory: PolicyDirectory, statement: Statement, *, service: bool) -> list[str]:
    """Return the accounts that a condition limits the statement to, or else every known account and a stranger."""
    for condition in statement.conditions:
        key = condition.key.lower()
        binds = is_source_key(key) if service else key in (*_CALLER_KEYS, *_SOURCE_KEYS)
        if condition.operator in ("StringEquals", "StringLike", "ArnEquals", "ArnLike"):
            if binds:
                accounts = [_account_of(directory, value) for value in condition.values]
            else:
                accounts = [directory.private_networks.get(value) for value in condition.values if key in _NETWORK_KEYS]
            if accounts and all(accounts):
                return list(filter(None, accounts))
    known = (*directory.access.accounts, *filter(None, directory.estate.read))
    return list(dict.fromkeys([STRANGER, *known, *_account_ids_in(" ".join(statement.texts()))]))


def _account_of(directory: PolicyDirectory, value: str) -> str | None:
    """Return the one account that an ID or an ARN can mean, or None."""
    if found := re.fullmatch(r"(?:arn:[\w-]+:[\w-]+:[\w-]*:)?(\d{12})(:.*)?", value):
        return found[1]
    bucket = directory.access.resources.get(value)
    return bucket.account if bucket else None


def _account_ids_in(text: str) -> list[str]:
    return re.findall(r"(?<![\w-])\d{12}(?![\w-])", text)
