"""Keep a plan's secret values out of its resources, and so out of every report, while judging what they mean.

A reader of plans replaces each secret with a token as it meets it. Once all the resources are read, `resolved` gives
back to the checker only what the plan shows in the open anyway: the grammar of a policy, and the accounts and names
that are written somewhere else without being secret. Nothing later in the pipeline has a secret that it could print.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from os import urandom
from typing import Any

from bulkhead.estate.policy_documents import as_list, parsed
from bulkhead.services.base.planned import UNKNOWN, PlannedResource

SALT = urandom(32).hex()
"""This stops anyone from checking a guess against a token. Plans that one process compares share it."""
TOKEN = re.compile(r"\[secret [0-9a-f]{16}\]")
SHOWN_AS = "[secret]"

_ACCOUNT = re.compile(r"\d{12}")
_WORD = re.compile(r"\[(?:unknown|secret \w+)\]|[^\s:/*?,\"\\${}]+")
_ARN_START = re.compile(r"arn:aws[\w-]*:[\w*-]+:(?:[a-z]{2}(?:-[a-z]+)+-\d|\*)?:(?:aws:)?")
_ACTION = re.compile(r"\*|[\w*-]+:[\w*?]+")
_TAG_KEY = re.compile(r"[\w-]+:\w+Tag/")
_SERVICE = re.compile(r"[a-z0-9.-]+\.amazonaws\.com(?:\.cn)?")
_EVERYONE = frozenset({"*", "0.0.0.0/0", "::/0"})
_WORDS_OF_AWS = frozenset(
    {"assumed-role", "oidc-provider", "policy", "role", "root", "saml-provider", "user", "userid", "username"}
    | {"aws", "kms", "AES256", "false", "true", "authenticated", "unauthenticated", "bucket-owner-full-control"}
    | {"environment", "heads", "ref", "refs", "repo", "serviceaccount", "system", "token.actions.githubusercontent.com"}
)
_SHORTEST_QUOTED = 4


class Secrets:
    """The secrets of one plan."""

    def __init__(self, salt: str = SALT) -> None:
        self._salt = salt
        self._hidden: dict[str, Any] = {}

    def hide(self, value: Any) -> str:
        """Return the token that stands for a secret value. Equal values have equal tokens."""
        digest = hashlib.sha256(json.dumps([self._salt, value], sort_keys=True).encode()).hexdigest()
        token = f"[secret {digest[:16]}]"
        self._hidden[token] = value
        return token

    def behind(self, token: str) -> Any:
        """Return the value that a token stands for. Any other text stands for itself."""
        return self._hidden.get(token, token)

    def scrubbed(self, message: str) -> str:
        """Return a message from the plan's own program, without the secrets that it may quote."""
        for text in sorted(_texts(list(self._hidden.values())), key=len, reverse=True):
            message = message.replace(text, SHOWN_AS) if len(text) >= _SHORTEST_QUOTED else message
        return message

    def resolved(self, resources: Sequence[PlannedResource]) -> list[PlannedResource]:
        """Return the resources with what may be known of each secret in `values`, and with `unknown` filled in."""
        texts = [json.dumps(resource.values) for resource in resources]
        disclosure = _Disclosure(self, resources, texts)
        found = []
        for resource, text in zip(resources, texts, strict=True):
            if has_secrets := "[secret " in text:
                values = disclosure.of(resource.values)
            elif UNKNOWN in text:
                values = resource.values
            else:
                found.append(resource)
                continue
            unknown = [key for key, value in values.items() if has_unknown(value)]
            found.append(replace(resource, values=values, unknown=unknown, has_secrets=has_secrets))
        return found


def has_unknown(value: Any) -> bool:
    """Return whether any part of a value is not known."""
    return UNKNOWN in (value if isinstance(value, str) else json.dumps(value))


def numbered(resources: Iterable[PlannedResource], numbers: dict[str, int]) -> list[PlannedResource]:
    """Return the resources with a number in place of each token's digest, so that findings are the same in each run.

    `numbers` keeps the numbers consistent between two plans that are compared.
    """

    def number(token: re.Match[str]) -> str:
        return f"[secret {numbers.setdefault(token[0], len(numbers) + 1)}]"

    def renumbered(resource: PlannedResource) -> PlannedResource:
        its_id, values = json.loads(TOKEN.sub(number, json.dumps([resource.id, resource.values])))
        return replace(resource, id=its_id, values=values, has_secrets=False)

    return [renumbered(resource) if resource.has_secrets else resource for resource in resources]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)


class _Disclosure:
    """The rules for how much of a secret the checker may see, given what the rest of the plan shows in the open."""

    def __init__(self, secrets: Secrets, resources: Sequence[PlannedResource], texts: Sequence[str]) -> None:
        self._secrets, self._resources, self._texts = secrets, resources, texts
        self._accounts: dict[str, str] = {}
        self._encrypted = secrets.hide(UNKNOWN)
        """This token stands for every secret whose value the plan does not have."""

    @cached_property
    def _ids(self) -> set[str]:
        return {resource.id for resource in self._resources}

    @cached_property
    def _open_words(self) -> set[str]:
        places = (part for resource in self._resources for part in (resource.account, resource.region))
        return {*_WORDS_OF_AWS, *places, *self._ids, *_WORD.findall(" ".join(self._texts))}

    @cached_property
    def _open_text(self) -> str:
        return " ".join(self._open_words)

    @cached_property
    def _names(self) -> set[str]:
        """The tokens by which resources are named. They stay, so that what refers to such a resource finds it."""
        named = (f"{resource.id} {resource['arn']} {resource['name']}" for resource in self._resources)
        return set(TOKEN.findall(" ".join(named)))

    def of(self, value: Any, *, is_secret: bool = False) -> Any:
        """Return a value in which each secret is disclosed as far as it may be, and is otherwise unknown."""
        if isinstance(value, str) and self._encrypted in value:
            return value.replace(self._encrypted, UNKNOWN)
        if isinstance(value, str) and TOKEN.fullmatch(value) and value not in self._names:
            value, is_secret = self._secrets.behind(value), True
        if is_secret and (document := parsed(value)):
            withheld = self._policy(document)
            return json.dumps(withheld) if isinstance(value, str) else withheld
        if isinstance(value, dict):
            return {key: self.of(member, is_secret=is_secret) for key, member in value.items()}
        if isinstance(value, list):
            return [self.of(member, is_secret=is_secret) for member in value]
        if not is_secret or isinstance(value, bool) or value in _EVERYONE or value in self._ids:
            return value
        if isinstance(value, str) and (_ARN_START.match(value) or _ACCOUNT.fullmatch(value)):
            return self._text(value)
        return token if value != UNKNOWN and (token := self._secrets.hide(value)) in self._names else UNKNOWN

    def _policy(self, document: dict[str, Any]) -> dict[str, Any]:
        version = {"Version": document["Version"]} if document.get("Version") in ("2008-10-17", "2012-10-17") else {}
        return version | {"Statement": list(map(self._statement, as_list(document["Statement"])))}

    def _statement(self, statement: Any) -> Any:
        if not isinstance(statement, dict):
            return UNKNOWN
        found: dict[str, Any] = {}
        for element, value in statement.items():
            match element:
                case "Effect":
                    found[element] = value if value in ("Allow", "Deny") else UNKNOWN
                case "Action" | "NotAction":
                    found[element] = [name if _ACTION.fullmatch(str(name)) else UNKNOWN for name in as_list(value)]
                case "Principal" | "NotPrincipal" if isinstance(value, dict):
                    found[element] = {kind: list(map(self._text, as_list(who))) for kind, who in value.items()}
                case "Principal" | "NotPrincipal":
                    found[element] = value if value == "*" else UNKNOWN
                case "Resource" | "NotResource":
                    found[element] = list(map(self._text, as_list(value)))
                case "Condition" if isinstance(value, dict):
                    found[element] = {operator: self._tests(operator, tests) for operator, tests in value.items()}
                case "Sid":
                    pass
                case _:
                    return UNKNOWN
        return found

    def _tests(self, operator: str, tests: Any) -> Any:
        """Return the tests of one condition operator. A token cannot stand for an address, a number or a date."""
        if not isinstance(tests, dict):
            return UNKNOWN
        is_textual = "String" in operator or "Arn" in operator

        def disclosed(key: str, value: Any) -> Any:
            shown = value if isinstance(value, bool) or key.endswith("TlsVersion") else self._text(value)
            return shown if is_textual or shown == value else UNKNOWN

        return {self._key(key): [disclosed(key, value) for value in as_list(given)] for key, given in tests.items()}

    def _key(self, key: str) -> str:
        """Return a condition key. AWS chooses all of it but the name of a tag, or the address of a token's issuer."""
        if tag := _TAG_KEY.match(key):
            return tag[0] + self._text(key[tag.end() :])
        issuer, colon, claim = key.rpartition(":")
        return self._text(issuer) + colon + claim if "." in issuer else key

    def _text(self, value: Any) -> str:
        """Return text with a token in place of each word that the plan does not show in the open."""
        text = str(self._secrets.behind(value) if isinstance(value, str) else value)
        if text in _EVERYONE or _SERVICE.fullmatch(text):
            return text
        start = arn[0] if (arn := _ARN_START.match(text)) else ""
        return start + _WORD.sub(self._word, text[len(start) :])

    def _word(self, found: re.Match[str]) -> str:
        word, around = found[0], found.string[max(found.start() - 1, 0) : found.end() + 1]
        if word in self._open_words or TOKEN.fullmatch(word):
            return word
        if UNKNOWN in word:
            return UNKNOWN
        if _ACCOUNT.fullmatch(word):
            return self._accounts.setdefault(word, f"{len(self._accounts) + 1:012}")
        # A word beside a wildcard must go on matching the names that it is a part of.
        is_part = ("*" in around or "?" in around) and word in self._open_text
        return word if is_part else self._secrets.hide(word)
