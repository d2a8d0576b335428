"""A call's parameters and results as a record shows them, with nothing secret."""

import re
from datetime import datetime
from typing import Any

HIDDEN = "HIDDEN_DUE_TO_SECURITY_REASONS"

# These are hidden as well as what AWS's own models mark as sensitive.
_SECRET = re.compile(
    r"(Password|Secret|SecretAccessKey|Tokens?|UserData|KeyMaterial|PrivateKey|^Metadata|^Seed)$", re.I
)
# The parameters of these services have been reviewed. Of any other's, only what names a resource is shown.
_REVIEWED = ("cloudtrail", "ec2", "ecr", "iam", "kms", "organizations", "route53", "s3", "secretsmanager", "sts")
_NAMES = re.compile(r"(Arn|Id|Identifier|Name)s?$", re.I)


class Redactor:
    """A filter for the secrets of one call. It remembers them, so that its error message can hide them too."""

    def __init__(self, service: str) -> None:
        self._reviewed = service in _REVIEWED
        self._hidden: list[str] = []

    def shown(self, shape: Any, value: Any, name: str = "") -> Any:
        """Return a value of one of the API's shapes as a record may show it."""
        kind = shape.type_name
        if kind == "blob" or shape.metadata.get("sensitive") or (kind != "boolean" and _SECRET.search(name)):
            return self._hide(value)
        if kind == "structure" and not shape.is_document_type:
            members = ((member, item) for member, item in value.items() if member in shape.members)
            return {_camel(member): self.shown(shape.members[member], item, member) for member, item in members}
        if kind == "list":
            return [self.shown(shape.member, item, name) for item in value]
        if kind in ("string", "map", "structure") and not (self._reviewed or _NAMES.search(name) or _is_enum(shape)):
            return self._hide(value)
        if kind == "map":
            return {key: self.shown(shape.value, item, key) for key, item in value.items()}
        return value.isoformat() if isinstance(value, datetime) else value

    def message(self, text: str) -> str:
        """Return an error message without any hidden value that it quotes."""
        for secret in sorted(self._hidden, key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
        return text

    def _hide(self, value: Any) -> str:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self._hide(item)
        elif isinstance(value, str) and value:
            self._hidden.append(value)
        return HIDDEN


def _is_enum(shape: Any) -> bool:
    return "enum" in shape.metadata


def _camel(name: str) -> str:
    return name[:1].lower() + name[1:]
