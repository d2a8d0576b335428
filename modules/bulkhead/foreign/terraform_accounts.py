"""Work out each resource's account and region. Terraform's JSON states neither."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from bulkhead.foreign.terraform_document import Json, ResourceInstance, TerraformDocument
from bulkhead.foreign.terraform_references import UNSTATED, References
from bulkhead.foreign.terraform_values import owners_own_grant
from bulkhead.services.base.planned import UNKNOWN

_ACCOUNT = re.compile(r"(?:arn:aws[\w-]*:[\w-]+:[\w-]*:)?(\d{12})(?::|$)")
_REGION = re.compile(r"(?:arn:aws[\w-]*:[\w-]+:)?([a-z]{2,4}(?:-[a-z]+)+-\d+)(?::|$)")
_ROLES = ("assume_role", "assume_role_with_web_identity")
_CREDENTIALS = (*_ROLES, "access_key", "profile", "shared_config_files", "shared_credentials_files")
# These take over, or point at, something that another account may own.
_OF_OTHERS = re.compile(r"_(accepter|association|attachment|member|subscription)$|^aws_(ram|ec2_tag)")
_GLOBAL_REGION = "us-east-1"


class ResourcePlaces:
    """The accounts and regions of one plan or state. An account that nothing settles is unknown, and never a guess."""

    def __init__(
        self,
        document: TerraformDocument,
        references: References,
        default_account: str,
        sandbox_accounts: Mapping[str, str] | None = None,
    ) -> None:
        """`sandbox_accounts` is for a project that was applied: the account that each provider was in."""
        self._document, self._references, self._default = document, references, default_account
        self._sandbox_accounts = sandbox_accounts
        self.default_sign_ins: set[object] = set()
        """These are the credentials of the providers that were put in the default account."""
        self._by_provider: dict[str, list[ResourceInstance]] = defaultdict(list)
        for instance in document.instances.values():
            if instance.is_of_aws:
                self._by_provider[instance.provider].append(instance)
        managed = [instance for instance in document.instances.values() if instance.is_managed and instance.is_of_aws]
        self._owners: dict[str, set[str]] = defaultdict(set)
        for instance in managed:
            if instance.before and (account := _own_account(instance)):
                self._owners[instance.before.get("id") or ""].add(account)
        self._used = {instance.provider for instance in managed}
        self._accounts = self._provider_accounts()
        self._known_accounts = set(self._accounts.values()).union(*self._owners.values())
        self._known_accounts.update(_callers(document.instances.values()))
        # A bucket's ARN has no account, but its ACL has an ID that differs from one account to the next.
        self._has_buckets_of_several_accounts = len(set(filter(None, map(_canonical_owner, managed)))) > 1
        regions = Counter(filter(None, map(_own_region, managed)))
        self._usual_region = regions.most_common(1)[0][0] if regions else None
        self._regions = {key: self._provider_region(key) for key in self._used}

    def account(self, instance: ResourceInstance) -> str:
        if not instance.is_of_aws:
            return ""
        if (account := self._accounts.get(instance.provider, UNKNOWN)) != UNKNOWN:
            return account
        # A state does not say which provider has made a resource, and nor does a plan for one that is taken out.
        if found := _own_account(instance) or self._account_of_parent(instance):
            return found
        is_new_among_several = instance.before is None and len(self._document.aws_providers) > 1
        if instance.provider or is_new_among_several or self._has_buckets_of_several_accounts:
            return UNKNOWN
        if not self._known_accounts:
            self.default_sign_ins.add(self._sign_in(""))
            return self._default
        return _only(self._known_accounts) or UNKNOWN

    def region(self, instance: ResourceInstance) -> str:
        if not instance.is_of_aws:
            return ""
        if instance.unknown.get("region") is True and "region" in (instance.expressions or ()):
            return UNKNOWN
        return _own_region(instance) or self._regions.get(instance.provider) or self._usual_region or _GLOBAL_REGION

    def default_tags(self, instance: ResourceInstance) -> Json:
        """Return the tags that an instance's provider adds, as far as the configuration states them."""
        blocks = self._expressions(instance.provider).get("default_tags") or [{}]
        tags = blocks[0].get("tags", {}).get("constant_value")
        return tags if isinstance(tags, dict) else {}

    def _expressions(self, key: str) -> Json:
        expressions: Json = self._document.providers.get(key, {}).get("expressions", {})
        return expressions

    def _stated(self, key: str, expression: Json | None, pattern: re.Pattern[str]) -> str | None:
        """Return the one account or region in the values that one of a provider's expressions is made from."""
        module = self._document.providers.get(key, {}).get("module_address", "")
        sources = self._references.of(expression or {}, module)
        if sources.is_lost or sources.unknown:
            return None
        return _only(found[1] for text in _texts(sources.known) if (found := pattern.match(text)))

    def _provider_region(self, key: str) -> str | None:
        return self._stated(key, self._expressions(key).get("region"), _REGION)

    def _provider_accounts(self) -> dict[str, str]:
        """Return each provider's account. Providers with the same credentials are in the same one."""
        keys = [key for key in self._by_provider if key]
        found = {key: self._evidence(key) for key in keys}
        groups = defaultdict(list)
        for key in keys:
            groups[self._credentials(key)].append(key)
        used = [group for group in groups.values() if self._used.intersection(group)]
        for group in used:
            shared = _only(filter(None, map(found.get, group)))
            is_certain = group[0] in self._document.providers or len(self._document.aws_providers) < 2
            is_main = "aws" in group or (len(used) == 1 and is_certain)  # The key aws is the root's, without an alias.
            if is_main and not any(map(found.get, group)) and not self._differs_by_instance(group[0]):
                self.default_sign_ins.add(self._sign_in(group[0]))
                shared = self._default
            found |= {key: shared or UNKNOWN for key in group if not found[key]}
        return {key: account for key, account in found.items() if account and key in self._used}

    def _credentials(self, key: str) -> str:
        """Return text that is the same for providers which certainly sign in alike."""
        provider, expressions = self._document.providers.get(key, {}), self._expressions(key)
        # An alias that seems to differ in nothing may have a dynamic assume_role block, which the JSON leaves out.
        is_twin = "alias" in provider and expressions == self._expressions(provider.get("name", ""))
        if not provider or (is_twin and self._sandbox_accounts is None) or self._differs_by_instance(key):
            return key
        given = {name: expressions[name] for name in _CREDENTIALS if name in expressions}
        return json.dumps([given, given and provider.get("module_address")], sort_keys=True)

    def _sign_in(self, key: str) -> object:
        """Return a value that is equal for the providers of two stacks if they are given the same credentials."""
        expressions = self._expressions(key)
        roles = [block.get("role_arn", {}) for name in _ROLES for block in expressions.get(name, ())]
        others = [expressions[name] for name in _CREDENTIALS if name in expressions and name not in _ROLES]
        module = self._document.providers.get(key, {}).get("module_address", "")
        sources = [self._references.of(expression, module) for expression in (*roles, *others)]
        if any(found.is_lost or found.unknown or UNSTATED in found.known for found in sources):
            return object()
        return json.dumps([found.known for found in sources])

    def _differs_by_instance(self, key: str) -> bool:
        """Return whether the provider has OpenTofu's `for_each`, with other credentials for each instance."""
        return '"each.' in json.dumps([self._expressions(key).get(name) for name in _CREDENTIALS])

    def _evidence(self, key: str) -> str | None:
        if self._differs_by_instance(key):
            return None
        expressions, instances = self._expressions(key), self._by_provider[key]
        roles: list[Json] = next((expressions[name] for name in _ROLES if expressions.get(name)), [{}])
        owners = Counter(filter(None, (_own_account(instance) for instance in instances if instance.is_managed)))
        told = (self._sandbox_accounts or {}).get(key) or _only(_callers(instances))
        seen = owners.most_common(1)[0][0] if owners else None
        if self._sandbox_accounts is not None and not roles[-1]:  # The sandbox puts any other provider in the default.
            told, seen = (None if account == self._default else account for account in (told, seen))
        stated = self._stated(key, roles[-1].get("role_arn"), _ACCOUNT)
        return told or stated or self._stated(key, expressions.get("allowed_account_ids"), _ACCOUNT) or seen

    def _account_of_parent(self, instance: ResourceInstance) -> str | None:
        """Return the account of the resources whose IDs this one has, such as a route's table."""
        values: dict[str, Any] = instance.before or {}
        for name in ("route_table_id", "network_acl_id", "security_group_id", "role", "user", "group", "vpc_id"):
            if isinstance(parent := values.get(name), str) and parent:
                return _only(self._owners.get(parent, ()))
        return _only(account for text in _texts(values.values()) if text for account in self._owners.get(text, ()))


def _own_account(instance: ResourceInstance) -> str | None:
    if not instance.before:
        return None
    values = {} if _OF_OTHERS.search(instance.type) else instance.before
    return _first_account(instance.identity.get("account_id"), values.get("arn"), values.get("owner_id"))


def _callers(instances: Iterable[ResourceInstance]) -> Iterator[str]:
    """Yield the accounts that the data source aws_caller_identity has reported."""
    answers = (instance.after or {} for instance in instances if instance.type == "aws_caller_identity")
    return filter(None, (_first_account(answer.get("account_id")) for answer in answers))


def _canonical_owner(instance: ResourceInstance) -> str | None:
    return (instance.before or {})["grant"][0].get("id") if owners_own_grant(instance) else None


def _first_account(*values: object) -> str | None:
    return next((found[1] for value in values if (found := _ACCOUNT.match(str(value)))), None)


def _own_region(instance: ResourceInstance) -> str | None:
    values = instance.after or instance.before or {}
    found = _REGION.match(str(values.get("region") or values.get("arn")))
    return found[1] if found else None


def _texts(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | dict):
            yield from _texts(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str | int):
            yield str(value)


def _only(values: Iterable[str]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
