"""The sandbox's access keys. Each spells out its account, so it outlasts a restart and a reset."""

import base64
import hmac
import os
import re

MANAGEMENT_ACCOUNT_ID = "123456789012"  # This is moto's default.
SESSION_TOKEN = "sandbox"
"""An administrator's key needs none. This one covers a token of the user's own, and presigned URLs show it."""

_PREFIX = "SANDBOX0"  # With an account's ID, this makes the 20 characters of a real key.


def access_key(account_id: str) -> str:
    """Return the access key of an account's administrator."""
    return _PREFIX + account_id


def secret_key(token: str) -> str:
    """Return the secret of a sandbox's administrators, given its control token, which the secret does not reveal."""
    return hmac.new(token.encode(), b"administrators' secret key", "sha256").hexdigest()[:40]


def temporary_key(account_id: str) -> str:
    """Return a new access key for a session in an account."""
    return f"ASIA{account_id}{base64.b32encode(os.urandom(5)).decode()[:4]}"


def administered_by(key: str) -> str | None:
    """Return the account whose administrator has this key, or None if it is no administrator's."""
    return account_of(key) if key.startswith(_PREFIX) else None


def account_of(key: str) -> str | None:
    """Return the account that an administrator's or a session's key spells out."""
    match = re.fullmatch(rf"{_PREFIX}(\d{{12}})|ASIA(\d{{12}})\w{{4}}", key)
    return (match[1] or match[2]) if match else None
