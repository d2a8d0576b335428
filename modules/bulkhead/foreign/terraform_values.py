"""Turn a resource's values from Terraform's names and shapes into Pulumi's."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bulkhead.estate.secrets import Secrets
from bulkhead.foreign.terraform_document import Json, ResourceInstance, has_mark
from bulkhead.foreign.terraform_names import Attribute, Attributes

# Once a resource exists, the provider also reads into these attributes what separate resources have set. This maps
# each separate type to the attribute that names its owner, and to the owner's attributes that repeat it.
_REPEATED_IN = {
    "aws_iam_policy_attachment": ("roles", ("managed_policy_arns",)),
    "aws_iam_role_policy": ("role", ("inline_policy",)),
    "aws_iam_role_policy_attachment": ("role", ("managed_policy_arns",)),
    "aws_kms_key_policy": ("key_id", ("policy",)),
    "aws_network_acl_association": ("network_acl_id", ("subnet_ids",)),
    "aws_network_acl_rule": ("network_acl_id", ("ingress", "egress")),
    "aws_route": ("route_table_id", ("route",)),
    "aws_s3_bucket_acl": ("bucket", ("acl", "grant")),
    "aws_s3_bucket_logging": ("bucket", ("logging",)),
    "aws_s3_bucket_policy": ("bucket", ("policy",)),
    "aws_s3_bucket_replication_configuration": ("bucket", ("replication_configuration",)),
    "aws_secretsmanager_secret_policy": ("secret_arn", ("policy",)),
    "aws_security_group_rule": ("security_group_id", ("ingress", "egress")),
    "aws_sns_topic_policy": ("arn", ("policy",)),
    "aws_sqs_queue_policy": ("queue_url", ("policy",)),
    "aws_vpc_endpoint_policy": ("vpc_endpoint_id", ("policy",)),
    "aws_vpc_endpoint_service_allowed_principal": ("vpc_endpoint_service_id", ("allowed_principals",)),
    "aws_vpc_security_group_egress_rule": ("security_group_id", ("egress",)),
    "aws_vpc_security_group_ingress_rule": ("security_group_id", ("ingress",)),
}


class RepeatedValues:
    """The attributes in which a resource repeats what separate resources have set."""

    def __init__(self, instances: Iterable[ResourceInstance]) -> None:
        self._by_owner: dict[str, list[ResourceInstance]] = {}
        for instance in instances:
            if instance.type in _REPEATED_IN and (instance.actions != ["no-op"] or _has_secrets(instance)):
                pointer, names = _REPEATED_IN[instance.type]
                # A new policy takes the place of the owner's, but a new rule or route only adds to the others.
                owners = (instance.before or (instance.after if "policy" in names else None) or {}).get(pointer)
                for owner in filter(None, owners if isinstance(owners, list) else [owners]):
                    self._by_owner.setdefault(owner, []).append(instance)

    def stale(self, instance: ResourceInstance) -> set[str]:
        """Return the attributes that repeat a resource which the plan changes, and so show what it was before."""
        before, after, expressions = instance.before, instance.after, instance.expressions
        if not (before and after) or expressions is None:
            return set()
        return {
            name
            for separate, name in self._repeated(instance)
            if separate.is_managed and separate.actions != ["no-op"] and separate.provider in ("", instance.provider)
            if name not in expressions and before.get(name) == after.get(name)
        }

    def sensitive(self, instance: ResourceInstance) -> set[str]:
        """Return the attributes that repeat a sensitive value. Terraform marks only the original."""
        return {name for separate, name in self._repeated(instance) if _has_secrets(separate)}

    def _repeated(self, instance: ResourceInstance) -> Iterator[tuple[ResourceInstance, str]]:
        values = instance.before if self._by_owner and instance.type not in _REPEATED_IN else None
        for owner in {values.get("id"), values.get("arn")} if values else ():
            for separate in self._by_owner.get(owner or "", ()):
                yield from ((separate, name) for name in _REPEATED_IN[separate.type][1])


def _has_secrets(instance: ResourceInstance) -> bool:
    return has_mark(instance.sensitive_before) or has_mark(instance.sensitive_after)


class ValueConverter:
    """A converter that leaves out what is empty, and puts a token in place of what is sensitive."""

    def __init__(self, secrets: Secrets | None, secret_texts: Sequence[str] = ()) -> None:
        """Without `secrets`, nothing is hidden. A document that quotes one of `secret_texts` is sensitive too."""
        self._secrets, self._secret_texts = secrets, secret_texts

    def resource(self, values: Json, attributes: Attributes, sensitive: Any) -> Json:
        """Return a resource's values. Terraform does not mark the outputs that only repeat a sensitive input."""
        converted = self.block(values, attributes, sensitive)
        for name, mask in sensitive.items() if isinstance(sensitive, dict) else ():
            if not (mask and (secret := values.get(name)) and has_mark(mask)):
                continue
            converted |= {key: self._hidden(secret) for key in ("id", "output") if values.get(key) == secret}
            if isinstance(secret, str) and str(values.get("arn")).endswith((f":{secret}", f"/{secret}")):
                converted["arn"] = values["arn"].removesuffix(secret) + self._hidden(secret)
        return converted

    def block(self, values: Json, attributes: Attributes, sensitive: Any) -> Json:
        """Return a block's values by Pulumi's keys. `sensitive` is Terraform's mask for them."""
        converted, marks = {}, sensitive or {}
        for name, value in values.items():
            if value is None or value == "":
                continue
            attribute = attributes[name]
            # Terraform does not mark the tags again where it joins them to the provider's.
            mask = marks is True or marks.get(name) or (name == "tags_all" and marks.get("tags"))
            is_secret = mask is True or attribute.is_sensitive
            if isinstance(value, list | dict):
                if not value and not attribute.is_required:
                    continue
                value = self._collection(value, attribute, None if is_secret else mask)
            elif self._secret_texts and isinstance(value, str) and value.startswith("{"):
                # Nor does it mark the policy that a data source builds from a sensitive variable.
                is_secret = is_secret or any(text in value for text in self._secret_texts)
            converted[attribute.key] = self._hidden(value) if is_secret else value
        return converted

    def _collection(self, value: Any, attribute: Attribute, mask: Any) -> Any:
        if isinstance(value, dict):
            return self.block(value, attribute.members, mask) if attribute.is_object else self._plain(value, mask)
        masks = mask or [None] * len(value)
        members = [
            self.block(member, attribute.members, inner)
            if isinstance(member, dict) and not attribute.is_map
            else self._plain({} if member is None and not attribute.is_list else member, inner)
            for member, inner in zip(value, masks, strict=True)
        ]
        return members[0] if attribute.is_single and len(members) == 1 else members

    def _plain(self, value: Any, mask: Any) -> Any:
        """Return a value whose keys are the user's."""
        if mask is True:
            return self._hidden(value)
        if mask and isinstance(value, dict):
            return {key: self._plain(member, mask.get(key)) for key, member in value.items()}
        if mask and isinstance(value, list):
            return [self._plain(member, inner) for member, inner in zip(value, mask, strict=True)]
        return value

    def _hidden(self, value: Any) -> Any:
        return self._secrets.hide(value) if self._secrets else value


def owners_own_grant(instance: ResourceInstance) -> set[str]:
    """Return the name of a bucket's grants if the provider has only read back the full control of its owner."""
    grants = (instance.before or {}).get("grant") if instance.type == "aws_s3_bucket" else None
    if not grants or grants[1:] or "grant" in (instance.expressions or ()):
        return set()
    is_own = (grants[0].get("type"), grants[0].get("permissions")) == ("CanonicalUser", ["FULL_CONTROL"])
    return {"grant"} if is_own and (instance.after or {}).get("grant", grants) == grants else set()
