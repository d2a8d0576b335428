"""The first release of Bulkhead, installed beside this checkout so that a benchmark can time both in one run."""

import argparse
import io
import subprocess
import sys
import tarfile
from pathlib import Path

from filelock import FileLock

from bulkhead import folders

COMMIT = "63e73ea"

_REPOSITORY = Path(__file__).resolve().parents[1]


def add_option(parser: argparse.ArgumentParser) -> None:
    """Add `--released DIR`, whose value `checkout` takes."""
    explanation = f"a checkout of {COMMIT} after its `make setup` (default: one is made under BULKHEAD_CACHE)"
    parser.add_argument("--released", type=Path, metavar="DIR", help=explanation)


def checkout(given: Path | None = None) -> Path:
    """Return the release's source folder, which has its own `.venv`. Unless one is given, install it on first use."""
    if given:
        if not command(given).exists():
            sys.exit(f"{given} has no .venv/bin/bulkhead; run `make setup` there")
        return given.resolve()
    folder = folders.cache() / "releases" / COMMIT
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / ".venv" / ".ready").exists():
            print(f"Installing {COMMIT} in {folder}", file=sys.stderr)
            _install(folder)
    return folder


def command(folder: Path) -> Path:
    """Return the `bulkhead` executable of a checkout."""
    return folder / ".venv" / "bin" / "bulkhead"


def _install(folder: Path) -> None:
    archive = subprocess.run(["git", "-C", _REPOSITORY, "archive", COMMIT], stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"this clone lacks the commit {COMMIT}; run `git fetch --unshallow`, or give --released DIR")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as source:
        source.extractall(folder, filter="data")
    subprocess.run(["make", "--directory", folder, "setup", f"PYTHON={sys.executable}"], check=True, stdout=sys.stderr)
