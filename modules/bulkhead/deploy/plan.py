"""What the Pulumi program would make, from a run of it under Pulumi's mocks. It needs no cloud and no engine.

The program may be that of a stranger's pull request, so it gets no credentials, no network and few files.
"""

import json
import os
import secrets
import site
import sys
import tempfile
from pathlib import Path

from bulkhead import processes
from bulkhead.deploy import order
from bulkhead.deploy.program import PulumiProgram
from bulkhead.errors import BulkheadError
from bulkhead.files import write_atomically
from bulkhead.services.base.planned import PlannedResource
from bulkhead.spec.load import LAB_VARIABLE, LabFile

_SALT = secrets.token_hex()  # It stops anyone from checking a guess against a secret's digest.
_MORE_VARIABLES = "BULKHEAD_PREVIEW_VARIABLES"
_PASSED_VARIABLES = (
    "BULKHEAD_SETTLE_SECONDS",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LD_LIBRARY_PATH",
    "PATH",
    "PYTHONHASHSEED",
    "PYTHONHOME",
    "PYTHONNOUSERSITE",
    "PYTHONPATH",
    "PYTHONPYCACHEPREFIX",
    "PYTHONUTF8",
    "TZ",
)


def resources(lab_file: LabFile, program: PulumiProgram) -> list[PlannedResource]:
    """Return the resources that the program declares for a lab, each after those that it depends on."""
    with tempfile.TemporaryDirectory(prefix="bulkhead-plan-") as folder:
        lab, result, home = Path(folder, "lab.yaml"), Path(folder, "resources.json"), Path(folder, "home")
        write_atomically(lab, lab_file.text)
        home.mkdir()
        program = PulumiProgram(program.root.resolve())
        stacks = program.root / "stacks"  # The engine too runs the program in this folder.
        places = [stacks, program.package.parent if program.package else "", result]
        limits = [str(stacks), folder, json.dumps(_readable(program))]
        confined = [sys.executable, "-BPm", "bulkhead.deploy.confinement", *limits]
        done = processes.run(
            [*confined, "bulkhead.deploy.mocks", *map(str, places), *order.stacks(lab_file.lab)],
            environment=_environment(home) | {LAB_VARIABLE: str(lab), "BULKHEAD_SALT": _SALT},
        )
        if done.returncode:
            raise BulkheadError(f"the Pulumi program failed: {_explained(processes.last_error_line(done))}")
        return [PlannedResource(**fields) for fields in json.loads(result.read_bytes())]


def _environment(home: Path) -> dict[str, str]:
    wanted = [*_PASSED_VARIABLES, *os.environ.get(_MORE_VARIABLES, "").replace(",", " ").split()]
    passed = {name: os.environ[name] for name in wanted if name in os.environ}
    # Python finds what `pip install --user` has installed by way of HOME.
    return passed | {"HOME": str(home), "TMPDIR": str(home.parent), "PYTHONUSERBASE": site.getuserbase()}


def _readable(program: PulumiProgram) -> list[str]:
    """Return the program's own files. A link is followed only to Python code in the project, never to a secret."""
    folders = [program.root / "stacks", *([program.package.parent] if program.package else [])]
    targets = (path.resolve() for path in program.files().values() if path.is_symlink())
    linked = [path for path in targets if path.suffix == ".py" and path.is_relative_to(program.root)]
    inside = [folder for folder in folders if program.root in folder.resolve().parents]
    return [str(path) for path in (*inside, *linked)]


def _explained(failure: str) -> str:
    if "[Errno 13]" in failure:
        return f"{failure}; a previewed program has no network and reads only stacks/, so put what it needs there"
    if "KeyError" in failure:
        return f"{failure}; if that is an environment variable, name it in {_MORE_VARIABLES}"
    return failure
