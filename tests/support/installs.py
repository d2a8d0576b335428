"""Install Bulkhead apart from the repository. Its dependencies are borrowed from the running environment."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from support.commands import REPOSITORY


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _install(folder, requirement):
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    packages = next(folder.glob("lib/python*/site-packages"))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(python, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "-I", requirement)
    assert Path(run(python, "-c", "import bulkhead; print(bulkhead.__file__)").strip()).is_relative_to(packages)
    return python


def from_wheel(folder):
    """Build a wheel from the sdist, install it, and return the Python that has it."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder / "dist", REPOSITORY)
    return _install(folder / "venv", next((folder / "dist").glob("*.whl")))


def from_git(folder):
    """Commit the working tree to a new repository, install from there, and return the Python that has it."""
    source = folder / "source"
    shutil.copytree(REPOSITORY, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (("init",), ("add", "."), (*identity, "commit", "-m", "Everything")):
        run("git", *command, cwd=source)
    return _install(folder / "venv", f"git+{source.as_uri()}")
