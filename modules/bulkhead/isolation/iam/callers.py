"""Work out who might be calling a resource from outside its account.

Access across accounts must be allowed by the resource's own policy. So its Principal elements, and the conditions that
narrow a `*`, give a short list of everyone who is worth searching for.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bulkhead.isolation.iam.directory import UNLIMITED, Actor, PolicyDirectory
from bulkhead.isolation.iam.evaluation import Statements
from bulkhead.isolation.iam.pattern_examples import examples
from bulkhead.isolation.iam.policies import Statement
from bulkhead.isolation.iam.principals import principal
from bulkhead.services.base.resources import Resource
from bulkhead.services.iam import ROLE

STRANGER = "999999999999"  # This stands for an account that anyone could open.

_CALLER_KEYS = ("aws:principalaccount", "kms:calleraccount", "aws:principalarn")
_SOURCE_KEYS = ("aws:sourceaccount", "aws:sourceowner", "aws:sourcearn")
_NAME_KEYS = ("aws:principalarn", "aws:username", "aws:principaltype", "aws:userid")


@dataclass(frozen=True, slots=True)
class PossibleCaller:
    """Someone who may make a request: any principal of an account, one known principal, or a service."""

    account: str
    """The request is made on behalf of this account. A service works for the account whose resource it serves."""
    actor: Actor | None = None
    """None stands for any principal of the account, present or future, with any policy that the account gives it."""
    issuer: str = ""
    """If set, this identity provider is not the estate's own, so it may give a token to anyone."""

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
            if condition.key.lower() in _NAME_KEYS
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
    callers: dict[tuple[str, str], PossibleCaller] = {}
    for statement in directory.policies_on(resource):
        if statement.allows:
            for caller in _meant_by(directory, resource, statement):
                if caller.account != resource.account:
                    callers.setdefault((caller.account, caller.actor.principal.text if caller.actor else ""), caller)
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
        yield from map(PossibleCaller, _account_ids_in(" ".join(named.get("AWS", ()))))
    for service in _services(directory, resource, statement):
        actor = Actor(replace(principal("any.amazonaws.com"), text=service))
        yield from (PossibleCaller(account, actor) for account in _accounts(directory, statement, service=True))
    for provider in named.get("Federated", ()):
        issuer = provider.partition(":oidc-provider/")[2] or provider
        actor = Actor(replace(principal("accounts.google.com"), text=provider))
        if issuer in directory.access.issuers:
            yield PossibleCaller(directory.access.issuers[issuer], actor)
        elif ":saml-provider/" not in provider:  # A SAML provider signs in only its owner's people.
            yield PossibleCaller(STRANGER, actor, issuer)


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
        if binds and condition.operator in ("StringEquals", "StringLike", "ArnEquals", "ArnLike"):
            places = [
                re.fullmatch(r"(?:arn:[\w-]+:[\w-]+:[\w-]*:)?(\d{12})(:.*)?", value) for value in condition.values
            ]
            if all(places):
                return [place[1] for place in places if place]
    known = (*directory.access.accounts, *filter(None, directory.estate.read))
    return list(dict.fromkeys([STRANGER, *known, *_account_ids_in(" ".join(statement.texts()))]))


def _account_ids_in(text: str) -> list[str]:
    return re.findall(r"(?<![\w-])\d{12}(?![\w-])", text)
