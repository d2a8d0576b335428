"""Temporary credentials. A session's token holds all that there is to know of it, under a seal.

So sessions take no memory, and they outlast a restart and a reset.
"""

import base64
import hmac
import json
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from bulkhead.sandbox import credentials

_VERSION = "2"  # Any local user could get a session of version 1, so those are refused.


@dataclass(frozen=True, slots=True)
class SessionClaims:
    """The claims in a session token."""

    account: str
    issuer: str
    """The ARN of the role or the user whose permissions it has."""
    issuer_id: str
    """The issuer's unique ID. A role that is created again has another, which ends the old one's sessions."""
    name: str
    """The session's name, which is empty for a user's own session from GetSessionToken."""
    issued: int
    seconds: int
    policy: str | None = None
    policy_arns: Sequence[str] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    instance: str | None = None
    """The ARN of the instance that it was delivered to."""

    @property
    def expires(self) -> int:
        return self.issued + self.seconds

    @property
    def is_of_a_role(self) -> bool:
        return ":role/" in self.issuer

    @property
    def arn(self) -> str:
        if self.is_of_a_role:
            return f"arn:aws:sts::{self.account}:assumed-role/{self.issuer.rpartition('/')[2]}/{self.name}"
        return f"arn:aws:sts::{self.account}:federated-user/{self.name}" if self.name else self.issuer

    @property
    def user_id(self) -> str:
        return f"{self.issuer_id if self.is_of_a_role else self.account}:{self.name}" if self.name else self.issuer_id


def timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Sessions:
    """Issues and reads session tokens and ECR logins, under the sandbox's secret."""

    def __init__(self, token: str) -> None:
        self._key = f"{_VERSION}.{token}".encode()
        self.administrators_secret = credentials.secret_key(token)

    def issue(self, session: SessionClaims) -> dict[str, str]:
        """Return new credentials for a session, with the field names that STS uses."""
        key = credentials.temporary_key(session.account)
        claims = base64.b64encode(zlib.compress(json.dumps(asdict(session)).encode())).decode()
        token = f"{_VERSION}.{claims}.{self._seal('token', key, claims)}"
        return {"AccessKeyId": key, "SecretAccessKey": self.secret(key, token), "SessionToken": token}

    def read(self, key: str, token: str) -> SessionClaims | None:
        """Return the session of a token, or None if it was not issued here with this key."""
        claims, _, seal = token.removeprefix(f"{_VERSION}.").partition(".")
        if not hmac.compare_digest(seal.encode(), self._seal("token", key, claims).encode()):
            return None
        return SessionClaims(**json.loads(zlib.decompress(base64.b64decode(claims))))

    def login(self, key: str, token: str, expires: int) -> str:
        """Return a password for ECR. It holds no secret key, so it is good for nothing else."""
        claims = base64.b64encode(json.dumps([key, token, expires]).encode()).decode()
        return f"{claims}.{self._seal('login', claims)}"

    def read_login(self, password: str) -> tuple[str, str] | None:
        """Return the key and the session token behind a password, or None if it is forged or has expired."""
        claims, _, seal = password.partition(".")
        if not hmac.compare_digest(seal.encode(), self._seal("login", claims).encode()):
            return None
        key, token, expires = json.loads(base64.b64decode(claims))
        return (key, token) if time.time() < expires else None

    def secret(self, key: str, token: str) -> str:
        return self._seal("secret", key, token)

    def _seal(self, *parts: str) -> str:
        return base64.b64encode(hmac.digest(self._key, "\n".join(parts).encode(), "sha256")[:30]).decode()
