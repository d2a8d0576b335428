"""Small runbooks for trying the runner. Most break nothing but a file in the drill's scratch folder."""

import textwrap

SECTIONS = {
    "Symptom": "> $TENANT is broken.",
    "Impact": "Little.",
    "Diagnose": "```sh\nls\n```\n\nExpect `broken`.",
    "Mitigate": "```sh\nrm broken\n```",
    "Verify": "```sh\nls\n```\n\nExpect no `broken`.",
    "Roll back": "Nothing.",
    "Prevent": "Take care.",
}

_FAULT = """\
from pathlib import Path

from bulkhead.runbook import Fault


class Toy(Fault):
    hints = ("Look around, $TENANT.",)

    def inject(self, stage):
        (stage.folder / "broken").write_text(stage.variant)

    def symptom(self, stage):
        return "it is broken" if (stage.folder / "broken").exists() else None

    def clean_up(self, stage):
        Path(__file__).with_suffix(".cleaned").touch()

"""


def sh(script, expect=""):
    return f"```sh\n{script}\n```\n\n{expect}\n\n"


def page(**sections):
    chosen = SECTIONS | {name.replace("_", " ").capitalize(): text for name, text in sections.items()}
    return "# A toy\n\n" + "".join(f"## {heading}\n\n{text}\n\n" for heading, text in chosen.items())


def write(folder, name, fault="", **sections):
    """Write a page and its fault. `fault` is added to the class's body, and each keyword replaces a section."""
    (folder / "faults").mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(page(**sections))
    (folder / "faults" / f"{name}.py").write_text(_FAULT + textwrap.indent(textwrap.dedent(fault), "    "))


def was_cleaned(folder, name):
    return (folder / "faults" / f"{name}.cleaned").exists()
