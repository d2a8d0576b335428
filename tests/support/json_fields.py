"""Check a command's JSON against the released fields, which tests/upgrade/json_fields.yaml lists."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

PINNED = Path(__file__).parents[1] / "upgrade" / "json_fields.yaml"


@dataclass(frozen=True)
class Pin:
    """The shape of a command's document, when all that `present` names is there and nothing that `absent` names."""

    command: list[str]
    present: list[str]
    absent: list[str]
    shape: dict

    def applies_to(self, arguments, document):
        def is_there(name):
            if name.startswith("--"):
                return any(argument.partition("=")[0] == name for argument in arguments)
            value = document
            for key in name.split("."):
                if isinstance(value, list):
                    value = {str(index): item for index, item in enumerate(value)}
                value = value.get(key) if isinstance(value, dict) else None
            return value is not None and value is not False

        return (
            arguments[: len(self.command)] == self.command
            and is_there("error") == ("error" in self.present)
            and all(map(is_there, self.present))
            and not any(map(is_there, self.absent))
        )


@cache
def pins():
    found = []
    for key, shape in yaml.load(PINNED.read_text(), yaml.CSafeLoader)["commands"].items():
        rest, _, absent = key.partition(" unless ")
        command, _, present = rest.partition(" if ")
        found.append(Pin(command.split(), present.split(), absent.split(), shape))
    return found


def missing(value, shape, path=""):
    """Yield the path of each field of the shape that the value lacks."""
    if shape is None or value is None:
        return
    if not isinstance(value, type(shape)):
        yield f"{path} as a {type(shape).__name__}"
    elif isinstance(shape, list):
        for item in value:
            yield from missing(item, shape[0], f"{path}[]")
    elif "*" in shape:
        for item in value.values():
            yield from missing(item, shape["*"], f"{path}.*")
    else:
        for key, inner in shape.items():
            yield from missing(value[key], inner, f"{path}.{key}") if key in value else [f"{path}.{key}"]


def check(arguments, document):
    """Fail if the document, which `bulkhead ARGUMENTS` printed, lacks a released field."""
    arguments = list(map(str, arguments))
    applicable = (pin for pin in pins() if pin.applies_to(arguments, document))
    lacking = sorted({path for pin in applicable for path in missing(document, pin.shape)})
    assert not lacking, f"`bulkhead {' '.join(arguments)}` lacks released JSON fields: {', '.join(lacking)}"
