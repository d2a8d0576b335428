"""Run OpenTofu and its sandbox under bubblewrap, in namespaces of their own.

They have only loopback, no variable of the user's, and no files but the system's programs, Python and Bulkhead, all
read-only. The project arrives on standard input and is unpacked into memory, so not even a kill leaves anything behind.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bulkhead import processes
from bulkhead.errors import InputError
from bulkhead.programs import manifest
from bulkhead.programs.fetch import fetch_missing
from bulkhead.progress import Progress
from bulkhead.sandbox.opentofu import project

OPENTOFU, PROVIDER, WORK = Path("/programs/tofu"), Path("/programs/terraform-provider-aws"), Path("/work")
"""These are the paths inside the jail."""

_SYSTEM_PATHS = ("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache")
_MOST_BYTES_WRITTEN = 1_000_000_000
_MOST_SECONDS = 900


@dataclass(frozen=True)
class TofuJob:
    """What to do with a project. It ends with a plan, which shows what is left to do if the project was applied."""

    default_account: str
    applies: bool = True
    later_variables: Mapping[str, str] = field(default_factory=dict)
    """Only the last plan gets these values for the project's variables."""


@dataclass(frozen=True)
class TofuResult:
    """What a job found."""

    plan: dict[str, Any]
    """This is the JSON of the last plan, with the project's own configuration."""
    accounts: dict[str, str]
    """These are the accounts that the root module's providers were in, by their keys in the configuration."""
    failures: dict[str, str]
    """These are the reasons why resources could not be applied, by address."""


def run(folder: Path, job: TofuJob, progress: Progress) -> TofuResult:
    """Do a job on a copy of the project. Raise `InputError`, with only the cause, if that cannot be done safely."""
    if sys.platform != "linux":
        raise InputError("only Linux has the namespaces that keep its code from your files and the network")
    archive, root = project.pack(folder)
    fetch_missing([manifest.BUBBLEWRAP, manifest.BUBBLEWRAPS_LIBRARY], progress)
    if cause := obstacle():
        raise InputError(f"this machine does not let its code be confined ({cause})")
    fetch_missing([manifest.OPENTOFU, manifest.AWS_PROVIDER], progress)
    programs = {OPENTOFU: _program(manifest.OPENTOFU), PROVIDER: _program(manifest.AWS_PROVIDER)}
    done = confined(["-Pm", "bulkhead.sandbox.opentofu", root, json.dumps(asdict(job))], archive, programs)
    if done.returncode:
        raise InputError(processes.last_error_line(done))
    return TofuResult(**json.loads(done.stdout))


def obstacle() -> str | None:
    """Return why bubblewrap cannot make the jail here, as where user namespaces are off, or None if it can."""
    trial = confined(["-Sc", ""], b"", {})
    return processes.last_error_line(trial) if trial.returncode else None


def _program(name: str) -> Path:
    return manifest.programs()[name].path()


def confined(arguments: list[str], given: bytes, programs: dict[Path, Path]) -> subprocess.CompletedProcess[bytes]:
    """Run Python in the jail. Ending bubblewrap ends every process in there."""
    command = [
        str(_program(manifest.BUBBLEWRAP)),
        *_jail_options(programs),
        os.path.realpath(sys.executable),
        *arguments,
    ]
    environment, pipe = {"LD_LIBRARY_PATH": str(_program(manifest.BUBBLEWRAPS_LIBRARY).parent)}, subprocess.PIPE
    with processes.start(command, environment=environment, stdin=pipe, stdout=pipe, stderr=pipe, cwd="/") as jail:
        try:
            output, errors = jail.communicate(given, timeout=_MOST_SECONDS)
        except subprocess.TimeoutExpired:
            raise InputError(f"it took more than {_MOST_SECONDS // 60} minutes to apply") from None
        finally:
            jail.kill()
    return subprocess.CompletedProcess(command, jail.returncode, output, errors)


def _jail_options(programs: dict[Path, Path]) -> list[str]:
    package = Path(__file__).resolve().parents[2]
    libraries = [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]
    # A prefix is not given whole, as it may be the user's home.
    python = [os.path.realpath(sys.executable), os.path.realpath(Path(sys.base_prefix, sys.platlibdir)), *libraries]
    options = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    options += ["--hostname", "sandbox", "--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    for writable in ("/tmp", str(WORK)):
        options += ["--size", str(_MOST_BYTES_WRITTEN), "--tmpfs", writable]
    for path in (*_SYSTEM_PATHS, "/nix/store", *python, str(package)):
        options += ["--ro-bind-try", path, path]
    for inside, outside in programs.items():
        options += ["--ro-bind", str(outside), str(inside)]
    options += ["--remount-ro", "/", "--chdir", str(WORK), "--clearenv"]
    variables = {
        "HOME": str(WORK),
        "PATH": "/usr/bin:/bin",
        "PYTHONPATH": os.pathsep.join([str(package.parent), *libraries]),
    }
    return options + [word for name, value in variables.items() for word in ("--setenv", name, value)]
