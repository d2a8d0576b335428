"""Make Ansible's diffs and messages fit to show: short, and with no secret in them."""

import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from urllib.parse import quote

VAULT_HEADER = b"$ANSIBLE_VAULT;"
LONGEST_MESSAGE = 600
_SHORT = 4  # Anything shorter is replaced only as a whole word.


@cache
def is_encrypted(path: str) -> bool:
    """Return whether the file is an Ansible vault."""
    try:
        with Path(path).open("rb") as stream:
            return stream.read(len(VAULT_HEADER)) == VAULT_HEADER
    except OSError:
        return False


def redact(text: str, secrets: Iterable[str]) -> str:
    """Replace each secret, also line by line as a diff shows it, and as JSON, Python or a URL would quote it."""
    parts = {part.strip() for secret in secrets for part in (secret, *secret.splitlines())} - {""}
    forms = {form for part in parts for form in (part, json.dumps(part)[1:-1], repr(part)[1:-1], quote(part, safe=""))}
    patterns = [
        re.escape(form) if len(form) >= _SHORT else rf"(?<![\w.]){re.escape(form)}(?![\w.])"
        for form in sorted(forms, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), "[secret]", text) if patterns else text


def connection_error(message: str) -> str:
    """Return why ssh could not connect. It ends with the cause, and Ansible puts two sentences before that."""
    return message.strip().rpartition("\n")[2].rpartition("ssh: ")[2][:LONGEST_MESSAGE]


def failure_cause(errors: bytes) -> str:
    """Return why Ansible stopped, given its standard error, without quoting a vault's text."""
    lines = errors.decode(errors="replace").splitlines()
    places = (re.fullmatch(r"(?:Origin: |.*inventory source )(/.*?)(?::\d+)*", line) for line in lines)
    encrypted = next((place[1] for place in places if place and is_encrypted(place[1])), None)
    if encrypted and not re.search(rb"(?i)decryption failed|no vault secrets", errors):  # A parser quotes its input.
        return f"{encrypted} is encrypted and has a mistake in it; `ansible-inventory --list` shows which"
    # Ansible does not always say which file's YAML is at fault, and it may be a vault's.
    lines = [re.sub(r"""(YAML parsing failed: [^'"]*)['"].*['"]""", r"\1[not shown]", line) for line in lines]
    causes = [line.partition("]: ")[2] for line in lines if line.startswith("[ERROR]: ") or "Failed to parse" in line]
    return "; ".join(causes[-4:]) or " ".join(lines[-3:]) or "it gave no reason"
