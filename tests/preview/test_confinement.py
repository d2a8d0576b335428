"""What a previewed program can and cannot get at. Each probe aims at a file or a server that the test has made."""

import json
import socket
import sys

import pytest

from bulkhead.deploy import confinement, plan
from bulkhead.deploy.program import PulumiProgram
from bulkhead.errors import BulkheadError
from bulkhead.spec import load
from support.labs import SMALLEST

PROBES = """
import json, os, socket, subprocess, sys
from pathlib import Path
import pulumi

def works(attempt):
    try:
        attempt()
    except (OSError, subprocess.CalledProcessError):
        return False
    return True

home, port = Path({home!r}), {port}
connect = f"import socket; socket.create_connection(('127.0.0.1', {{port}}))"
found = {{
    "variables": dict(os.environ),
    "home": os.listdir(Path.home()),
    "reads the user's file": works((home / "credentials").read_text),
    "reads it through a link": works(Path(__file__).with_name("linked.txt").read_text),
    "reads the repository's other files": works((Path(__file__).parents[1] / ".env").read_text),
    "writes to the user's home": works((home / "new").touch),
    "writes to the stacks": works(Path(__file__).with_name("new.py").touch),
    "connects": works(lambda: socket.create_connection(("127.0.0.1", port))),
    "starts a program that connects": works(lambda: subprocess.run([sys.executable, "-Sc", connect], check=True)),
    "starts a program": works(lambda: subprocess.run([sys.executable, "-Sc", "pass"], check=True)),
    "reads its own file": works(Path("policy.json").read_text),
    "reads its own linked module": works(Path(__file__).with_name("common.py").read_text),
    "writes to its own home": works((Path.home() / "new").touch),
}} if pulumi.get_stack().endswith("organization") else {{}}
pulumi.CustomResource("test:index:Probe", "probe", {{"found": json.dumps(found)}})
"""


def program_of(folder, code):
    (folder / "stacks").mkdir(parents=True)
    (folder / "stacks" / "__main__.py").write_text(code)
    return PulumiProgram(folder)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    home, project = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("project")
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.MonkeyPatch.context() as patch:
        program = program_of(project, PROBES.format(home=str(home), port=server.getsockname()[1]))
        for path in (home / "credentials", project / ".env", project / "common.py", project / "stacks/policy.json"):
            path.touch()
        (project / "stacks" / "linked.txt").symlink_to(home / "credentials")
        (project / "stacks" / "common.py").symlink_to(project / "common.py")
        patch.setenv("HOME", str(home))
        patch.setenv("BULKHEAD_PREVIEW_VARIABLES", "TEAM, UNSET")
        for name in ("GITHUB_TOKEN", "CI_JOB_TOKEN", "AWS_SECRET_ACCESS_KEY", "PYTHON_INDEX_TOKEN"):
            patch.setenv(name, "marked-secret")
        patch.setenv("TEAM", "vision")
        return json.loads(plan.resources(load.loads(SMALLEST), program)[0].inputs["found"])


def test_it_gets_only_the_variables_that_are_named_and_an_empty_home(found):
    assert "marked-secret" not in found["variables"].values()
    assert found["variables"]["TEAM"] == "vision"
    assert found["home"] == []
    assert found["writes to its own home"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has seccomp")
def test_it_has_no_network(found):
    assert found["starts a program"]
    assert not found["connects"]
    assert not found["starts a program that connects"]


@pytest.mark.skipif("your files" in confinement.gaps(), reason="this kernel has no Landlock")
def test_it_reads_its_stacks_and_none_of_the_users_files(found):
    assert {what for what, works in found.items() if works and what.startswith(("reads", "writes"))} == {
        "reads its own file",
        "reads its own linked module",
        "writes to its own home",
    }


def test_a_program_that_needs_a_variable_is_told_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM", "vision")
    with pytest.raises(BulkheadError, match=r"KeyError: 'TEAM'.*name it in BULKHEAD_PREVIEW_VARIABLES"):
        plan.resources(load.loads(SMALLEST), program_of(tmp_path, "import os; os.environ['TEAM']"))
