"""Which Pulumi program a lab runs: its own project's, or the one that comes with Bulkhead."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bulkhead import folders

_PACKAGE = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class PulumiProgram:
    """A folder that holds `Pulumi.yaml` and `stacks/`."""

    root: Path

    @classmethod
    def of(cls, lab_path: Path) -> Self:
        """Return the nearest project at or above the lab file within its repository, or else the bundled one."""
        for folder in lab_path.resolve().parents:
            if folders.is_project(folder):
                return cls(folder)
            if (folder / ".git").exists():
                break
        return cls(folders.bundled())

    @property
    def package(self) -> Path | None:
        """Its own copy of the components, if it is a checkout of Bulkhead other than the one that is running."""
        own = self.root / "modules" / "bulkhead"
        return own if own.is_dir() and own.resolve() != _PACKAGE else None

    def files(self) -> dict[str, Path]:
        """Return its files, by their paths in a copy. A package beside `__main__.py` hides the installed one."""
        found = {"Pulumi.yaml": self.root / "Pulumi.yaml"} | _under(self.root / "stacks", "stacks")
        return found | (_under(self.package, "stacks/bulkhead") if self.package else {})

    def digest(self) -> str:
        """Return a digest of the program and of the components that it uses."""
        return _digest(_components() | self.files())


def components_digest() -> str:
    """Return a digest of the installed components, which every program uses and none has a copy of."""
    return _digest(_components())


def _components() -> dict[str, Path]:
    return _under(_PACKAGE / "aws", "aws") | _under(_PACKAGE / "spec", "spec")


def _digest(files: dict[str, Path]) -> str:
    whole = hashlib.sha256()
    for name, path in sorted(files.items()):
        whole.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return whole.hexdigest()


def _under(folder: Path, place: str) -> dict[str, Path]:
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {f"{place}/{path.relative_to(folder).as_posix()}": path for path in paths}
