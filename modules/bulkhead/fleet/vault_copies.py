"""Encrypted copies of the settings that came from a vault, so that a rollback can put back an earlier value.

A journal and a host's record hold only a copy's ID. The copy and its ID both depend on the vault's passwords.
"""

import base64
import hashlib
import hmac
import json
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet
from filelock import FileLock

from bulkhead import folders
from bulkhead.files import write_atomically


@dataclass(frozen=True, repr=False)
class VaultKey:
    """The key that encrypts copies, and that makes IDs from which no value can be guessed."""

    _material: bytes

    @classmethod
    def derive(cls, passwords: Iterable[bytes]) -> "VaultKey":
        """Derive the key from all the passwords together, as a template may mix values from several vaults."""
        joined = b"\0".join(sorted(set(passwords)))
        return cls(hashlib.scrypt(joined, salt=_salt(), n=2**14, r=8, p=1, dklen=64))

    @property
    def id(self) -> str:
        return self.fingerprint("key")[:8]

    def fingerprint(self, value: Any) -> str:
        return hmac.new(self._material[:32], json.dumps(value, sort_keys=True).encode(), "sha256").hexdigest()[:32]

    def copy_id(self, name: str, value: Any) -> str:
        return f"{self.id}-{self.fingerprint([name, value])}"

    def save(self, copy_id: str, value: Any) -> None:
        if not is_readable(copy_id, self.id):
            write_atomically(_folder() / copy_id, self._cipher.encrypt(json.dumps(value).encode()))

    def load(self, copy_id: str) -> Any:
        return json.loads(self._cipher.decrypt((_folder() / copy_id).read_bytes()))

    @property
    def _cipher(self) -> Fernet:
        return Fernet(base64.urlsafe_b64encode(self._material[32:]))


def is_readable(copy_id: str, key_id: str | None) -> bool:
    """Return whether this machine has the copy under this key. The ID may be a host's, so its form is checked."""
    return bool(key_id and re.fullmatch(f"{key_id}-[0-9a-f]{{32}}", copy_id)) and (_folder() / copy_id).is_file()


def _folder() -> Path:
    return folders.home() / "vault-copies"


def _salt() -> bytes:
    if not (path := _folder() / "salt").exists():
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):  # Several of Ansible's workers may get here at once.
            if not path.exists():
                write_atomically(path, secrets.token_bytes(16))
    return path.read_bytes()
