"""Find the lab file for a command that names none."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bulkhead import folders
from bulkhead.errors import InputError
from bulkhead.files import open_text

DEFAULT_NAME = "bulkhead.yaml"
BUNDLED_NAME = "bundled"  # as in `--lab bundled`

_BUNDLED_FILE = "stacks/sandbox.yaml"
_EXAMPLE_FILE = "stacks/aws.example.yaml"
_CHARACTERS_TO_READ = 64 * 1024
_CANDIDATES_TO_NAME = 5
_KEY = re.compile(r"""(?m)(?:^|[{,])\s*["']?(name|target|region|platform|tenants)["']?\s*:""")
_TARGET = re.compile(r"""target["']?\s*:\s*["']?(sandbox|aws)\b""")


@dataclass(frozen=True)
class FoundLab:
    path: Path
    is_bundled: bool = False
    notice: str = ""
    """What to tell the user, when they may have meant another file."""
    is_fallback: bool = False
    """Whether it is the bundled lab only because there is no sign of any other."""


def find(named: Path | None = None) -> FoundLab:
    """Return the lab file that was named, or else the nearest one at or above the current folder.

    The bundled lab stands in only where nothing suggests that the user has a lab of their own.
    """
    if named == Path(BUNDLED_NAME) and not named.is_file():
        return FoundLab(folders.bundled() / _BUNDLED_FILE, is_bundled=True)
    if named:
        return FoundLab(named)

    here = Path.cwd()
    project = None
    for folder in (here, *here.parents):
        if os.path.lexists(path := folder / DEFAULT_NAME):
            if folder == here:
                return FoundLab(Path(DEFAULT_NAME))
            _require_trusted_owner(path, here)
            return FoundLab(path, notice=f"Using the lab file {path}.")
        if folders.is_project(folder):
            if (path := folder / _BUNDLED_FILE).exists():
                return _in_checkout(folder, here)
            project = project or folder
        if os.path.lexists(folder / ".git"):  # a lab above a repository is not that repository's
            project = project or folder
            break

    candidates = _candidates(here, project)
    if project or candidates:
        raise InputError(_refusal(here, project, candidates))
    notice = f"Using the bundled lab, as there is no {DEFAULT_NAME} here or above. `bulkhead init` writes one."
    return FoundLab(folders.bundled() / _BUNDLED_FILE, is_bundled=True, notice=notice, is_fallback=True)


def _in_checkout(checkout: Path, here: Path) -> FoundLab:
    """A checkout of Bulkhead has its own copy of the bundled lab."""
    path = checkout / _BUNDLED_FILE
    if checkout != here:
        _require_trusted_owner(path, here)
    shipped = (path, checkout / _EXAMPLE_FILE)
    others = [file for file in _lab_files(dict.fromkeys([here, checkout])) if file not in shipped]
    notice = f"Using the bundled lab. To use {_listed(others, here)}, name it with --lab." if others else ""
    return FoundLab(path, is_bundled=True, notice=notice)


def _require_trusted_owner(path: Path, here: Path) -> None:
    """A lab's project is code that runs as the user, and anyone can leave one in a shared folder such as /tmp."""
    if path.lstat().st_uid not in (0, os.geteuid(), here.stat().st_uid):
        raise InputError(f"the nearest lab file, {path}, belongs to another user; if you trust it, name it with --lab")


def _candidates(here: Path, project: Path | None) -> list[Path]:
    """The files that look like labs in this folder and the project's, one level below them, and above."""
    near = [here, *([project] if project else [])]
    below = [entry for folder in near for entry in _entries(folder) if not entry.name.startswith(".")]
    above = [folder for folder in here.parents if not _is_shared(folder)]
    return list(_lab_files(dict.fromkeys([*near, *below, *above])))


def _is_shared(folder: Path) -> bool:
    """Whether everyone keeps files there, as in /tmp, so that they say nothing about the folders below."""
    return bool(folder.stat().st_mode & stat.S_ISVTX)


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []


def _lab_files(places: Iterable[Path]) -> Iterator[Path]:
    for folder in places:
        yield from filter(_looks_like_a_lab, _entries(folder))


def _looks_like_a_lab(path: Path) -> bool:
    """The text is not parsed, as a lab file with a mistake in it is still the user's lab."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    if path.stem.lower() == "bulkhead":
        return True
    with suppress(OSError):
        if path.is_file():
            with open_text(path, errors="replace") as stream:
                text = stream.read(_CHARACTERS_TO_READ)
            keys = set(_KEY.findall(text))
            return "platform" in keys and (bool(_TARGET.search(text)) or {"name", "region", "tenants"} <= keys)
    return False


def _refusal(here: Path, project: Path | None, candidates: list[Path]) -> str:
    missing = f"there is no {DEFAULT_NAME} in this folder or above it" + (f" within {project}" if project else "")
    if candidates:
        fix = f"name your lab file with --lab (found: {_listed(candidates, here)})"
    else:
        fix = "name your lab file with --lab, or write one with `bulkhead init`"
    return f"{missing}; {fix}. For the bundled lab, pass --lab {BUNDLED_NAME}"


def _listed(paths: list[Path], here: Path) -> str:
    names = [os.path.relpath(path, here) for path in paths[:_CANDIDATES_TO_NAME]]
    more = len(paths) - len(names)
    return ", ".join(names) + (f" and {more} more" if more else "")
