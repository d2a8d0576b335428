"""Describe the Ansible roles, from each one's `meta/argument_specs.yml` and `defaults/main.yml`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from manual import markdown


def references(folder: Path) -> dict[str, str]:
    """Return the description and the variables of each role, by its name."""
    return {role.name: _reference(role) for role in sorted(folder.iterdir()) if role.is_dir()}


def _reference(role: Path) -> str:
    specification = _read(role / "meta" / "argument_specs.yml")["argument_specs"]["main"]
    rows = _rows(specification["options"], _read(role / "defaults" / "main.yml"), prefix="")
    description = f"**{specification['short_description']}.** {specification['description']}"
    return markdown.join([description, markdown.table(("Variable", "Type", "Default", "Meaning"), rows)])


def _read(path: Path) -> dict[str, Any]:
    return dict(YAML(typ="safe").load(path) or {}) if path.exists() else {}


def _rows(options: Mapping[str, Any], defaults: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, ...]]:
    for name, option in options.items():
        meaning = option["description"]
        if choices := option.get("choices"):
            meaning += f" Choices: {', '.join(map(markdown.literal, choices))}."
        default = "required" if option.get("required") else _default(defaults.get(name))
        yield f"`{prefix}{name}`", option["type"], default, meaning
        yield from _rows(option.get("options", {}), {}, f"{prefix}{name}[].")


def _default(value: object) -> str:
    if value is None:
        return "unset"
    return "computed" if "{{" in str(value) else markdown.literal(value)
