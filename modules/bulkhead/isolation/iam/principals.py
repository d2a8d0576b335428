"""Who makes a request, and how closely a policy's Principal names them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import lru_cache

_ARN = re.compile(r"arn:([\w-]+):(?:iam|sts)::(\d{12}):(root|[\w-]+(?=/))/?(.*)")


class Kind(Enum):
    """The values are those of aws:PrincipalType, where it has one."""

    ROOT = "Account"
    USER = "User"
    SESSION = "AssumedRole"
    FEDERATED_USER = "FederatedUser"
    ANONYMOUS = "Anonymous"
    SERVICE = "service"
    IDENTITY_PROVIDER = "identity provider"


class Naming(IntEnum):
    """How a resource's policy names a principal. The closer, the fewer other policies have to agree."""

    NONE = 0
    ACCOUNT = 1
    ROLE = 2
    ITSELF = 3


_KINDS = {
    "root": Kind.ROOT,
    "user": Kind.USER,
    "role": Kind.SESSION,  # a role acts only through a session
    "assumed-role": Kind.SESSION,
    "federated-user": Kind.FEDERATED_USER,
    "oidc-provider": Kind.IDENTITY_PROVIDER,
    "saml-provider": Kind.IDENTITY_PROVIDER,
}


@dataclass(frozen=True, slots=True)
class Principal:
    text: str
    kind: Kind
    partition: str = "aws"
    account: str | None = None
    """None for a principal that has no policies of its own: a service, a provider's user, or nobody."""
    name: str = ""
    """A user's or a role's, without its path: names are unique in an account, and a session's ARN has no path."""

    @property
    def is_service_linked(self) -> bool:
        return self.kind is Kind.SESSION and (
            ":role/aws-service-role/" in self.text or self.name.startswith("AWSServiceRoleFor")
        )

    def context(self) -> dict[str, str]:
        """The keys that AWS puts in every request of this principal, as far as its name tells them."""
        if self.kind is Kind.SERVICE:
            return {"aws:principalisawsservice": "true", "aws:principalservicename": self.text}
        if self.kind is Kind.ANONYMOUS:
            return {"aws:principaltype": "Anonymous", "aws:principalaccount": "anonymous", "aws:userid": "anonymous"}
        if self.account is None:
            return {}
        role = f"arn:{self.partition}:iam::{self.account}:role/{self.name}"
        return {
            "aws:principalarn": role if ":assumed-role/" in self.text else self.text,
            "aws:principalaccount": self.account,
            "aws:principaltype": self.kind.value,
            "aws:principalisawsservice": "false",
        } | ({"aws:username": self.name} if self.kind is Kind.USER else {})

    def named_by(self, element: Mapping[str, tuple[str, ...]]) -> Naming:
        listed = element.get("AWS", ())
        if "*" in listed:
            return Naming.ITSELF
        if self.account is None:
            # A provider such as accounts.google.com is written as a service is.
            others = (*element.get("Service", ()), *element.get("Federated", ()))
            return Naming.ITSELF if self.text in others else Naming.NONE
        return max(map(self._named_as, listed), default=Naming.NONE)

    def _named_as(self, entry: str) -> Naming:
        if entry in (self.account, f"arn:{self.partition}:iam::{self.account}:root"):
            return Naming.ITSELF if self.kind is Kind.ROOT else Naming.ACCOUNT
        if self.kind is Kind.SESSION and entry.startswith(f"arn:{self.partition}:iam::{self.account}:role/"):
            return Naming.ROLE if entry.rpartition("/")[2] == self.name else Naming.NONE
        return Naming.ITSELF if entry == self.text else Naming.NONE


@lru_cache(maxsize=4096)
def principal(text: str) -> Principal:
    if text.lower() in ("anonymous", "*"):
        return Principal("anonymous", Kind.ANONYMOUS)
    if re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)+", text):
        is_service = text.endswith((".amazonaws.com", ".amazonaws.com.cn", ".aws.internal"))
        return Principal(text, Kind.SERVICE if is_service else Kind.IDENTITY_PROVIDER)
    match = _ARN.fullmatch(text)
    if not match or match[3] not in _KINDS:
        raise ValueError(f"{text!r} is not a principal; give an IAM or STS ARN, a service's name, or anonymous")
    partition, account, form, path = match.groups()
    name = path.partition("/")[0] if form == "assumed-role" else path.rpartition("/")[2]
    kind = _KINDS[form]
    return Principal(text, kind, partition, None if kind is Kind.IDENTITY_PROVIDER else account, name)
