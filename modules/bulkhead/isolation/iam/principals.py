"""The principals that make requests, and how closely a policy's Principal element names one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import lru_cache

from bulkhead.isolation.iam.patterns import Context, Unknown

_ARN = re.compile(r"arn:([\w-]+):(?:iam|sts)::(\d{12}):(root|[\w-]+(?=/))/?(.*)")
# S3 gives this ARN back with spaces or with underscores.
_CLOUDFRONT = re.compile(r"arn:([\w-]+):iam::cloudfront:user/CloudFront[ _]Origin[ _]Access[ _]Identity[ _](\w+)")
_CANONICAL_ID = re.compile(r"[0-9a-f]{64,}")
_UNIQUE_ID = re.compile(r"AIDA[A-Z0-9]+|AROA[A-Z0-9]+(:[\w+=,.@-]+)?")


class PrincipalKind(Enum):
    """The kinds of principal. The values are those of aws:PrincipalType, where it has one."""

    ROOT = "Account"
    USER = "User"
    SESSION = "AssumedRole"
    FEDERATED_USER = "FederatedUser"
    ANONYMOUS = "Anonymous"
    SERVICE = "service"
    IDENTITY_PROVIDER = "identity provider"
    CLOUDFRONT_IDENTITY = "CloudFront origin access identity"
    CANONICAL_USER = "canonical user"


class PrincipalMatch(IntEnum):
    """How closely a resource's policy names a principal. The closer it is, the fewer other policies have to agree."""

    NONE = 0
    ACCOUNT = 1
    ROLE = 2
    ITSELF = 3


_KINDS = {
    "root": PrincipalKind.ROOT,
    "user": PrincipalKind.USER,
    "role": PrincipalKind.SESSION,  # A role acts only through a session.
    "assumed-role": PrincipalKind.SESSION,
    "federated-user": PrincipalKind.FEDERATED_USER,
    "oidc-provider": PrincipalKind.IDENTITY_PROVIDER,
    "saml-provider": PrincipalKind.IDENTITY_PROVIDER,
}


@dataclass(frozen=True, slots=True)
class Principal:
    """Whoever makes a request. `text` is its ARN, or its name if it has none."""

    text: str
    kind: PrincipalKind
    partition: str = "aws"
    account: str | None = None
    """This is None for a principal with no policies of its own: a service, a provider's user, or an anonymous one."""
    name: str = ""
    """This is a user's or a role's name without its path.

    Names are unique in an account, and sessions omit the path.
    """

    @property
    def is_service_linked(self) -> bool:
        """Return whether this is a service-linked role, which the organisation's policies do not bind."""
        return self.kind is PrincipalKind.SESSION and (
            ":role/aws-service-role/" in self.text or self.name.startswith("AWSServiceRoleFor")
        )

    @property
    def account_root(self) -> str:
        """Return the ARN by which a policy names the principal's whole account."""
        return f"arn:{self.partition}:iam::{self.account}:root"

    @property
    def session_name(self) -> str:
        """Return the session's name, which is empty unless the principal was given by the ARN of a role's session."""
        return self.text.partition(":assumed-role/")[2].partition("/")[2]

    def context(self) -> dict[str, str]:
        """Return the keys that AWS puts in every request of this principal, as far as its name gives them."""
        if self.kind is PrincipalKind.SERVICE:
            return {"aws:principalisawsservice": "true", "aws:principalservicename": self.text}
        if self.kind is PrincipalKind.ANONYMOUS:
            return {"aws:principaltype": "Anonymous", "aws:principalaccount": "anonymous", "aws:userid": "anonymous"}
        if self.kind is PrincipalKind.CLOUDFRONT_IDENTITY:
            return {"aws:principalarn": self.text}
        if self.account is None:
            return {}
        role = f"arn:{self.partition}:iam::{self.account}:role/{self.name}"
        keys = {
            "aws:principalarn": role if ":assumed-role/" in self.text else self.text,
            "aws:principalaccount": self.account,
            "aws:principaltype": self.kind.value,
            "aws:principalisawsservice": "false",
        }
        if self.kind is PrincipalKind.USER:
            keys["aws:username"] = self.name
        elif self.kind is PrincipalKind.ROOT:
            keys["aws:userid"] = self.account
        elif self.kind is PrincipalKind.FEDERATED_USER:
            keys["aws:userid"] = f"{self.account}:{self.name}"
        return keys

    @property
    def levels(self) -> set[PrincipalMatch]:
        """Return every level at which a policy can name this principal: its account, its role, and itself."""
        if self.account is None or self.kind is PrincipalKind.ROOT:
            return {PrincipalMatch.ITSELF}
        return {
            PrincipalMatch.ACCOUNT,
            PrincipalMatch.ITSELF,
            *([PrincipalMatch.ROLE] if self.kind is PrincipalKind.SESSION else []),
        }

    def named_by(
        self, element: Mapping[str, tuple[str, ...]], context: Context
    ) -> tuple[set[PrincipalMatch], set[PrincipalMatch]]:
        """Return the ways in which a Principal element surely names it, and the further ways in which it may."""
        listed, canonical = element.get("AWS", ()), element.get("CanonicalUser", ())
        if "*" in listed:
            return self.levels, set()
        if self.account is not None:
            surely = {self._named_as(entry, context) for entry in listed}
            perhaps = {self._perhaps_named_as(entry, context) for entry in listed}
            if canonical:  # Nothing in a canonical user ID says whose it is.
                perhaps.add(PrincipalMatch.ITSELF if self.kind is PrincipalKind.ROOT else PrincipalMatch.ACCOUNT)
            return surely - {PrincipalMatch.NONE}, perhaps - {PrincipalMatch.NONE}
        if self.kind is PrincipalKind.CLOUDFRONT_IDENTITY:
            is_named = any((found := _CLOUDFRONT.fullmatch(entry)) and found[2] == self.name for entry in listed)
            may_be_named = bool(canonical)
        elif self.kind is PrincipalKind.CANONICAL_USER:  # It stands for an account or a CloudFront identity.
            is_named = self.text in canonical
            may_be_named = any(
                entry.isdigit() or entry.endswith(":root") or _CLOUDFRONT.fullmatch(entry) for entry in listed
            )
        else:  # A provider such as accounts.google.com is written in the same way as a service.
            others = (*element.get("Service", ()), *element.get("Federated", ()))
            is_named = any(self.text in (entry, entry.partition(":oidc-provider/")[2]) for entry in others)
            may_be_named = False
        return {PrincipalMatch.ITSELF} if is_named else set(), {PrincipalMatch.ITSELF} if may_be_named else set()

    def _named_as(self, entry: str, context: Context) -> PrincipalMatch:
        if entry in (self.account, self.account_root):
            return PrincipalMatch.ITSELF if self.kind is PrincipalKind.ROOT else PrincipalMatch.ACCOUNT
        if self.kind is PrincipalKind.SESSION and entry.startswith(f"arn:{self.partition}:iam::{self.account}:role/"):
            return PrincipalMatch.ROLE if entry.rpartition("/")[2] == self.name else PrincipalMatch.NONE
        # IAM shows a unique ID in place of the ARN once its holder is deleted, so it names nobody else.
        if is_unique_id(entry):
            user_id = context.get("aws:userid")
            if self.kind is PrincipalKind.SESSION and entry == str(user_id).partition(":")[0]:
                return PrincipalMatch.ROLE
            if entry == user_id:
                return PrincipalMatch.ITSELF
        return PrincipalMatch.ITSELF if entry == self.text else PrincipalMatch.NONE

    def _perhaps_named_as(self, entry: str, context: Context) -> PrincipalMatch:
        if self.kind is PrincipalKind.FEDERATED_USER:  # The entry may be the user who created the session.
            return (
                PrincipalMatch.ROLE
                if entry.startswith(f"arn:{self.partition}:iam::{self.account}:user/")
                else PrincipalMatch.NONE
            )
        its_sessions = f"arn:{self.partition}:sts::{self.account}:assumed-role/{self.name}/"
        if self.kind is PrincipalKind.SESSION and entry.startswith(its_sessions) and not self.session_name:
            return PrincipalMatch.ITSELF if isinstance(context.get("aws:userid"), Unknown) else PrincipalMatch.NONE
        return PrincipalMatch.NONE


def is_unique_id(text: str) -> bool:
    """Return whether the text is the unique ID of a user or a role, or a role's with the name of a session."""
    return _UNIQUE_ID.fullmatch(text) is not None


@lru_cache(maxsize=4096)
def principal(text: str) -> Principal:
    """Parse an ARN, an account's ID, a service's or a provider's name, or `anonymous`.

    Raise ValueError for all else.
    """
    if text.lower() in ("anonymous", "*"):
        return Principal("anonymous", PrincipalKind.ANONYMOUS)
    if re.fullmatch(r"\d{12}", text):
        return principal(f"arn:aws:iam::{text}:root")
    if _CANONICAL_ID.fullmatch(text):
        return Principal(text, PrincipalKind.CANONICAL_USER)
    if identity := _CLOUDFRONT.fullmatch(text):
        arn = f"arn:{identity[1]}:iam::cloudfront:user/CloudFront Origin Access Identity {identity[2]}"
        return Principal(arn, PrincipalKind.CLOUDFRONT_IDENTITY, identity[1], name=identity[2])
    if is_unique_id(text):
        raise ValueError(f"{text} does not tell its account; give the ARN, and put the ID in the context as aws:userid")
    if text == "cognito-identity.amazonaws.com":
        return Principal(text, PrincipalKind.IDENTITY_PROVIDER)
    if re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)+", text):
        is_service = text.endswith((".amazonaws.com", ".amazonaws.com.cn", ".aws.internal"))
        return Principal(text, PrincipalKind.SERVICE if is_service else PrincipalKind.IDENTITY_PROVIDER)
    match = _ARN.fullmatch(text)
    if not match or match[3] not in _KINDS:
        raise ValueError(f"{text!r} is not a principal; give an IAM or STS ARN, a service's name, or anonymous")
    partition, account, form, path = match.groups()
    name = path.partition("/")[0] if form == "assumed-role" else path.rpartition("/")[2]
    kind = _KINDS[form]
    return Principal(text, kind, partition, None if kind is PrincipalKind.IDENTITY_PROVIDER else account, name)
