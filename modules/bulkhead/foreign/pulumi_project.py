"""Run a copy of a Python project of Pulumi's under mocks. Its code is not trusted, and no engine or backend is used."""

import json
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from bulkhead.deploy import confinement, plan
from bulkhead.deploy.mocks.job import MockJob, MockResult
from bulkhead.errors import InputError
from bulkhead.foreign.pulumi_files import refusal
from bulkhead.foreign.pulumi_providers import USUAL_REGION
from bulkhead.services.base.planned import UNKNOWN
from bulkhead.spec import document

MOST_FILES, MOST_BYTES, MOST_SECONDS = 20_000, 500_000_000, 900
_SUFFIXES = (".yaml", ".yml")
_NOT_COPIED = frozenset({".git", ".pulumi", ".terraform", "__pycache__", "node_modules"})
_USUAL_STACK = "dev"


@dataclass(frozen=True)
class PythonProject:
    """One stack of a project."""

    path: Path
    """This is the project's folder, or the stack's file in it, as the user gave it."""
    root: Path
    name: str
    stack: str
    entry: Path
    """This is the program's first file, from `root`."""
    packages: list[str]
    config: dict[str, str]
    uses_environments: bool
    """If this is true, a part of the configuration comes from Pulumi ESC, and is missing."""

    @property
    def key(self) -> str:
        """Another stack refers to this one as PROJECT/STACK."""
        return f"{self.name}/{self.stack}"

    @property
    def region(self) -> str | None:
        """The default provider's region, from where the provider would take it."""
        return self.config.get("aws:region") or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")

    def run(self, account: str, exports: Mapping[str, dict[str, Any]], namespace: str) -> MockResult:
        """Return what the program declares, given the default account and the outputs of other stacks."""
        if exposed := confinement.gaps():
            raise refusal(self.path, f"its code was not run, as this system cannot keep {' or '.join(exposed)} from it")
        with tempfile.TemporaryDirectory(prefix="bulkhead-project-") as folder:
            self._copy_to(copy := Path(folder, "project"))
            place = (account, self.region or USUAL_REGION)
            job = MockJob(
                str(copy / self.entry),
                [self.stack],
                *place,
                project=self.name,
                packages=self.packages,
                config=self.config,
                exports=exports,
                namespace=namespace,
            )
            try:
                return plan.run_confined(job, Path(folder), self.packages, {}, MOST_SECONDS)
            except plan.ProgramError as error:
                failure = str(error).replace(f"{copy}/", "").rstrip(".")
                raise refusal(self.path, f"its program failed under mocks, with no network: {failure}") from None

    def _copy_to(self, copy: Path) -> None:
        size = 0
        try:
            for count, (source, found) in enumerate(_files(self.root), 1):
                if count > MOST_FILES or (size := size + found.st_size) > MOST_BYTES:
                    raise refusal(self.path, f"it has over {MOST_FILES} files or {MOST_BYTES // 10**6} MB, the limits")
                (target := copy / source.relative_to(self.root)).parent.mkdir(parents=True, exist_ok=True)
                # A link stays a link, so one that leads out of the project leads to nothing that can be read.
                shutil.copyfile(source, target, follow_symlinks=False)
        except OSError as error:
            raise refusal(self.path, f"{error.filename} cannot be copied ({error.strerror})") from None


def is_project(path: Path) -> bool:
    """Return whether a path is a folder, or a file of a project's settings or of a stack's."""
    return path.is_dir() or (path.name.startswith("Pulumi.") and path.suffix in _SUFFIXES)


def load(path: Path) -> PythonProject:
    """Return the stack that a folder has, or that a file Pulumi.STACK.yaml in it configures."""
    root = (path if path.is_dir() else path.parent).resolve()
    if Path.home().resolve().is_relative_to(root):
        raise refusal(path, "your home folder is in it, and the project's code may not see that")
    file = next((file for suffix in _SUFFIXES if (file := root / f"Pulumi{suffix}").is_file()), None)
    if file is None:
        hint = "; if it is Terraform's, give it with --terraform" if any(root.glob("*.tf")) else ""
        raise refusal(path, f"it has no Pulumi.yaml{hint}")
    project, (stack, settings) = _settings(file, root), _stack(path, root)
    runtime = project.get("runtime")
    runtime = runtime if isinstance(runtime, dict) else {"name": runtime}
    if runtime.get("name") != "python":
        raise refusal(path, f"its runtime is {str(runtime.get('name'))[:20]}, and only Python is run from a folder")
    name, options = str(project.get("name", "")), runtime.get("options")
    entry = (root / str(project.get("main") or "")).resolve()
    entry = entry / "__main__.py" if entry.is_dir() else entry
    if not (name and entry.is_relative_to(root) and entry.is_file()):
        raise refusal(path, f"{file.name} lacks a `name`, or the folder lacks the program that it names")
    environment = options.get("virtualenv") if isinstance(options, dict) else None
    config = _config(name, _defaults(project.get("config"))) | _config(name, settings.get("config"))
    packages = _packages(root, str(environment or ".venv"))
    return PythonProject(path, root, name, stack, entry.relative_to(root), packages, config, "environment" in settings)


def _stack(path: Path, root: Path) -> tuple[str, dict[str, Any]]:
    """Return the name and the settings of the stack that a path means."""
    if not path.is_dir() and path.stem != "Pulumi":
        files = [root / path.name]
    else:
        files = sorted(file for suffix in _SUFFIXES for file in root.glob(f"Pulumi.*{suffix}"))
        files = [file for file in files if not file.stem.endswith(".deploy")]
    if files[1:]:
        folder = path if path.is_dir() else path.parent
        raise InputError(f"{path}: it has {len(files)} stacks; name each by its file, such as {folder / files[0].name}")
    return (files[0].stem.removeprefix("Pulumi."), _settings(files[0], root)) if files else (_USUAL_STACK, {})


def _settings(file: Path, root: Path) -> dict[str, Any]:
    if not (file.resolve().is_relative_to(root) and file.is_file()):
        raise refusal(file, "it is missing, or is a link that leads out of the project")
    text = document.read_text(file)
    as_written = document.parse(text, str(file)).plain() if text.strip() else {}  # This enforces the limits of size.
    if not isinstance(as_written, dict):
        raise refusal(file, "it is not a mapping of settings")
    try:
        typed = YAML(typ="safe", pure=True).load(text) or {}
    except (YAMLError, ValueError):
        raise refusal(file, "it has a value that is not valid YAML") from None
    if isinstance(config := as_written.get("config"), dict):
        # Numbers and booleans keep their types inside an object. A value by itself is its text, with any leading zero.
        config |= {key: value for key, value in typed["config"].items() if isinstance(value, dict | list)}
    return as_written


def _defaults(declared: Any) -> dict[str, Any]:
    """Return the values in a project's `config`, where each is bare, or is the `value` or the `default` of a schema."""
    entries = declared.items() if isinstance(declared, dict) else ()
    return {
        key: entry.get("value", entry.get("default")) if isinstance(entry, dict) else entry for key, entry in entries
    }


def _config(project: str, given: Any) -> dict[str, str]:
    """Return configuration as a program gets it: as text, by keys that each have a namespace."""
    entries = given.items() if isinstance(given, dict) else ()
    values = {str(key): _without_ciphertexts(value) for key, value in entries if value is not None}
    return {
        key if ":" in key else f"{project}:{key}": value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in values.items()
    }


def _without_ciphertexts(value: Any) -> Any:
    if isinstance(value, dict):
        members = {str(key): _without_ciphertexts(member) for key, member in value.items()}
        return UNKNOWN if members.keys() == {"secure"} else members
    return list(map(_without_ciphertexts, value)) if isinstance(value, list) else value


def _packages(root: Path, environment: str) -> list[str]:
    """Return the packages of the project's own virtual environment, if it is in the project and for this Python."""
    folder = Path(root, environment, "lib", "python{}.{}".format(*sys.version_info), "site-packages").resolve()
    return [str(folder)] if folder.is_relative_to(root) and folder.is_dir() else []


def _files(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield the files and the links under a folder, but not those of virtual environments, of git or of a backend."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [
            name for name in folders if name not in _NOT_COPIED and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        for path in (Path(parent, name) for name in (*folders, *files)):
            if stat.S_ISREG((found := path.lstat()).st_mode) or stat.S_ISLNK(found.st_mode):
                yield path, found
