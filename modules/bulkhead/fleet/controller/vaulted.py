# SPDX-License-Identifier: GPL-3.0-or-later
"""Find which of a host's variables come from Ansible Vault, so that their values can be kept inside Ansible."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ansible._internal._datatag._tags import Origin, VaultedValue
from ansible.errors import AnsibleError
from ansible.parsing.vault import EncryptedString, VaultSecretsContext
from ansible.template import is_trusted_as_template

from bulkhead.fleet.redaction import VAULT_HEADER, is_encrypted
from bulkhead.fleet.vault_copies import VaultKey

_NOT_SETTINGS = ("hostvars", "vars", "groups", "bulkhead_overrides", "bulkhead_recordable")
# A template that uses one of these can read a vault without naming any variable from it.
_INDIRECT = {"hostvars", "vars", "lookup", "query", "q", "unvault"}
# Any user of a host can read these from nvidia-smi, and the gate compares them with what it prints.
_PUBLIC = {
    "nvidia_driver_version": r"\d{3,4}(\.\d{1,4}){1,2}",
    "nvidia_driver_module": r"open|proprietary",
    "nvidia_mig_profiles": r"\d+g\.\d+gb([+-]\w{2,3}(\.all)?)?",
}
_DISTINCTIVE = 12  # A secret with fewer characters may be part of another value by chance.


def passwords() -> list[bytes]:
    """Return the vault passwords that this run was given."""
    context = VaultSecretsContext.current(optional=True)
    return [secret.bytes for _, secret in (context and context.secrets) or ()]


@cache
def key() -> VaultKey:
    return VaultKey.derive(passwords())


def find(variables: Mapping[str, Any], templar: Any, also: Collection[str] = ()) -> dict[str, list[str]]:
    """Return each variable that is from a vault, or is templated from one that is, with the texts that it holds."""
    if not (passwords() or also):
        return {}
    leaves = {name: list(_leaves(value)) for name, value in variables.items() if name not in _NOT_SETTINGS}
    direct = {name for name, values in leaves.items() if name in also or any(map(_is_from_vault, values))}
    found = {name: _texts(name, leaves[name], templar) for name in direct}
    # An inventory plugin can compose a value from a vault's, and leaves no mark on it.
    distinctive = [text for texts in found.values() for text in texts if len(text) >= _DISTINCTIVE]
    plain = {name: [leaf for leaf in values if isinstance(leaf, str)] for name, values in leaves.items()}
    for name in leaves.keys() - direct:
        if any(secret in leaf for leaf in plain[name] if not _origin(leaf) for secret in distinctive):
            found[name] = _texts(name, leaves[name], templar)
    found = {name: texts for name, texts in found.items() if not _is_public(name, templar)}

    used = {name: {word for leaf in texts for word in _template_words(leaf)} for name, texts in plain.items()}
    while True:
        sources = {*found, *(_INDIRECT if passwords() else ())}
        derived = [name for name in used.keys() - found.keys() if used[name] & sources]
        if not (derived := [name for name in derived if not _is_public(name, templar)]):
            return found
        found |= {name: _texts(name, [], templar) for name in derived}


def readers(folder: str, names: Collection[str]) -> list[str]:
    """Return those of the variables that the role or playbook in `folder` names, and its own vault if it has one."""
    words, has_vault = vocabulary(folder)
    named = sorted(name for name in names if name in words and not name.startswith("ansible_"))
    return named + ["a file of its own"] * has_vault


def _leaves(value: Any) -> Iterator[Any]:
    """Yield the scalars of a value. An empty container is one too, as it says which file it came from."""
    if isinstance(value, Mapping | list | tuple) and value:
        yield from [value] if _is_from_vault(value) else []  # It may hold only booleans, which carry no origin.
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def _origin(value: Any) -> str | None:
    return origin.path if (origin := Origin.get_tag(value)) else None


def _is_from_vault(value: Any) -> bool:
    if isinstance(value, EncryptedString) or VaultedValue.is_tagged_on(value):
        return True
    return bool((path := _origin(value)) and is_encrypted(path))


def _template_words(text: str) -> list[str]:
    is_template = is_trusted_as_template(text) and re.search(r"\{[{%]", text)
    return re.findall(r"\w+", text) if is_template else []


def _resolved(name: str, templar: Any) -> list[Any] | None:
    try:
        return list(_leaves(templar.resolve_variable_expression(name)))
    except AnsibleError:
        return None


def _texts(name: str, written: list[Any], templar: Any) -> list[str]:
    values = [*written, *(_resolved(name, templar) or ())]
    return [str(value) for value in values if isinstance(value, str | int | float) and not isinstance(value, bool)]


def _is_public(name: str, templar: Any) -> bool:
    """Return whether a variable has a value that any user of the host could read."""
    if name not in _PUBLIC or (values := _resolved(name, templar)) is None:
        return False
    scalars = (value for value in values if value is not None and not isinstance(value, list))
    return all(re.fullmatch(_PUBLIC[name], str(value)) for value in scalars)


@cache
def vocabulary(folder: str) -> tuple[frozenset[str], bool]:
    """Return every word in the files of a folder, and whether any of them holds a vault."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.suffix not in (".pyc", ".md"))
    content = b"\n".join(path.read_bytes() for path in files)
    return frozenset(re.findall(r"\w+", content.decode(errors="replace"))), VAULT_HEADER in content
