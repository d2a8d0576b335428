"""The manual's examples do what it says that they do."""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
README = (REPOSITORY / "README.md").read_text()
PYTEST_EXAMPLE = REPOSITORY / "examples" / "pytest" / "test_lab.py"


def test_the_demo_prints_what_the_readme_shows(user):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = user.environment | {"PATH": path, "BULKHEAD_CACHE": str(user.folder / "cache")}
    demo = REPOSITORY / "examples" / "break-isolation" / "run"

    done = subprocess.run([demo], cwd=user.cwd, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    shown = re.search(r"(?s)\$ make demo\n(.*?)```", README)[1].splitlines()
    assert shown[-1].endswith("Isolation is violated.")
    assert [line for line in shown if line != "..." and line not in done.stdout.splitlines()] == []
    assert not list(user.folder.glob("cache/*")), "the demo must download nothing"


def test_the_python_examples_run(user, monkeypatch):
    shutil.copy(REPOSITORY / "stacks" / "sandbox.yaml", user.cwd / "bulkhead.yaml")
    monkeypatch.chdir(user.cwd)
    monkeypatch.setenv("BULKHEAD_HOME", str(user.home))
    page = (REPOSITORY / "docs" / "how-to" / "python-api.md").read_text()
    session = doctest.DocTestParser().get_doctest(re.search(r"(?s)```pycon\n(.*?)```", page)[1], {}, "page", None, 0)

    results = doctest.DocTestRunner().run(session)

    assert results.attempted
    assert not results.failed
    exec(re.search(r"(?s)```python\n(import bulkhead.*?)```", README)[1], {})


def test_the_pytest_page_shows_the_example_file():
    assert PYTEST_EXAMPLE.read_text() in (REPOSITORY / "docs" / "how-to" / "pytest.md").read_text()


def test_the_pytest_example_passes(bulkhead_plan, bulkhead_sandbox):
    example = runpy.run_path(str(PYTEST_EXAMPLE))
    example["test_tenants_are_isolated"](bulkhead_plan)
    example["test_a_stopped_trail_is_noticed"](bulkhead_sandbox)
