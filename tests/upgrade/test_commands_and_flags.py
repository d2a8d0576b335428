"""Scripts that follow a release's docs name these commands, flags and JSON fields."""

from pathlib import Path

import pytest
import typer

from bulkhead.cli.app import app
from support import json_fields

RELEASED = Path(__file__).with_name("commands.txt")


def interface(command, path=()):
    """Yield each command with its flags, such as ("fleet list", {"--json", "--tenant"})."""
    for name, inner in getattr(command, "commands", {}).items():
        yield from interface(inner, (*path, name))
    options = (parameter for parameter in command.params if parameter.param_type_name == "option")
    yield " ".join(("bulkhead", *path)), {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


def test_every_released_command_still_takes_its_flags():
    now = dict(interface(typer.main.get_command(app)))
    released = dict(line.split(":") for line in RELEASED.read_text().splitlines())
    assert released.keys() <= now.keys()
    assert {
        (name, flag) for name, flags in released.items() for flag in flags.split() if flag not in now[name]
    } == set()


def test_every_command_with_json_has_its_fields_pinned():
    with_json = {name for name, flags in interface(typer.main.get_command(app)) if "--json" in flags}
    assert with_json == {" ".join(("bulkhead", *pin.command)) for pin in json_fields.pins()}


def test_a_dropped_field_fails_and_a_new_one_passes():
    step = {"layer": "route", "id": "rtb-1", "detail": "no route", "reply": False}
    answer = {"verdict": "blocked", "blocked_by": "route", "path": [step], "notes": [], "new": 1}
    json_fields.check(["reach", "--json"], answer)
    del step["reply"], answer["notes"]
    with pytest.raises(AssertionError, match=r"fields: \.notes, \.path\[\]\.reply\b"):
        json_fields.check(["reach", "--json"], answer)


def test_a_flag_chooses_the_fields_and_an_error_needs_none():
    json_fields.check(["fleet", "up", "--check"], {"ok": True, "obstacle": None})
    json_fields.check(["fleet", "up"], {"error": "the hosts cannot run here"})
    with pytest.raises(AssertionError, match="ssh_config"):
        json_fields.check(["fleet", "up"], {"ok": True, "obstacle": None})
