"""Pack the files of a project that OpenTofu needs: its folder and its local modules, without state or history."""

import io
import os
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from bulkhead.errors import InputError

CODE_SUFFIXES = (".tf", ".tofu", ".tf.json", ".tofu.json")
MOST_BYTES, MOST_FILES = 200_000_000, 20_000

# This also finds the sources of files to upload. Only a folder with Terraform's code in it is taken for a module.
_LOCAL_SOURCE = re.compile(rb'\bsource"?\s*[=:]\s*"(\.\.?/[^"\n]*|\.\.)"')
_LEFT_OUT = re.compile(r".*\.tfstate(\..*)?|\.(?!terraform$).*|node_modules|terraform\.tfstate\.d")


def code_files(folder: Path) -> list[Path]:
    """Return the files of Terraform's code that are directly in a folder."""
    return sorted(path for path in folder.iterdir() if path.name.endswith(CODE_SUFFIXES) and path.is_file())


def pack(folder: Path) -> tuple[bytes, str]:
    """Return a tar archive of the project, and the path of its root module in that."""
    folder = folder.resolve()
    if _holds_home(folder):
        raise InputError(f"{folder} holds your home folder, which its code must not see")
    top = _top(folder)
    archive, size = io.BytesIO(), 0
    files = dict.fromkeys(path for module in _modules(folder, top) for path in _files(module, top))
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for count, path in enumerate(files, 1):
            size += path.stat().st_size
            if size > MOST_BYTES or count > MOST_FILES:
                raise InputError(f"it has more than {MOST_BYTES // 10**6} MB or {MOST_FILES:,} files to copy")
            tar.add(path, str(path.relative_to(top)))
    return archive.getvalue(), str(folder.relative_to(top))


def _holds_home(folder: Path) -> bool:
    return Path.home().resolve().is_relative_to(folder)


def _top(folder: Path) -> Path:
    """Return the folder beyond which nothing is copied: the repository, or else two levels up, short of the home."""
    above = [candidate for candidate in (folder, *folder.parents) if not _holds_home(candidate)]
    return next((candidate for candidate in above if (candidate / ".git").exists()), above[:3][-1])


def _modules(root: Path, top: Path) -> list[Path]:
    modules = [root]
    for module in modules:
        for path in code_files(module):
            for source in _LOCAL_SOURCE.findall(path.read_bytes()):
                named = Path(os.path.normpath(module / os.fsdecode(source)))
                is_module = named.is_dir() and _is_within(named, top) and code_files(named)
                if is_module and named not in modules and len(modules) < MOST_FILES:
                    modules.append(named)
    return modules


def _is_within(path: Path, top: Path) -> bool:
    """Return whether a path lies under `top`, and is no link to elsewhere or to what is left out."""
    if not (path.is_relative_to(top) and (real := path.resolve()).is_relative_to(top)):
        return False
    return real == path or not any(map(_LEFT_OUT.fullmatch, real.relative_to(top).parts))


def _files(module: Path, top: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(module):
        # Of what `init` has left, only the modules that it fetched are of use.
        is_inits = Path(parent).name == ".terraform"
        folders[:] = sorted(
            name for name in folders if (name == "modules" if is_inits else not _LEFT_OUT.fullmatch(name))
        )
        paths = (Path(parent, name) for name in sorted(names) if not (is_inits or _LEFT_OUT.fullmatch(name)))
        yield from (path for path in paths if path.is_file() and _is_within(path, top))
