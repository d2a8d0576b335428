"""A Python project's folder, run under mocks. Each probe aims at a file that the test has made."""

import psutil
import pytest

from bulkhead.app import pulumi_plans
from bulkhead.app.callbacks import Callbacks
from bulkhead.deploy import confinement
from bulkhead.errors import InputError
from bulkhead.foreign import pulumi_project
from bulkhead.services.base.planned import UNKNOWN
from support.planner import A, B

APP = """
import os, pulumi
from pathlib import Path

def can_read(path):
    try:
        return bool(Path(path).read_text())
    except OSError:
        return False

config, base = pulumi.Config(), pulumi.StackReference("acme/base/dev")
Path("left-behind").touch()
pulumi.CustomResource("aws:sqs/queue:Queue", f"{pulumi.get_project()}-{pulumi.get_stack()}", {
    "settings": [config.require(key) for key in ("owner", "size", "token")] + [config.require_object("limits")],
    "fromBase": base.get_output("name"),
    "reads": [can_read(path) for path in ("Pulumi.yaml", "linked", config.require("private"))],
    "variable": os.environ.get("PULUMI_ACCESS_TOKEN", "unset"),
})
"""


def project(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def read(*paths):
    return pulumi_plans.read(paths, default_account=B, callbacks=Callbacks())


@pytest.mark.skipif(bool(confinement.gaps()), reason="this kernel cannot confine a program")
def test_a_copy_runs_with_its_own_configuration_and_sees_nothing_of_the_users(tmp_path, monkeypatch):
    (private := tmp_path / "credentials").write_text("hunter2")
    monkeypatch.setenv("PULUMI_ACCESS_TOKEN", "hunter2")
    settings = f"""
    config:
      aws:region: eu-west-1
      aws:allowedAccountIds: ["{A}"]
      app:owner: 012345678901
      app:limits: {{most: 3, strict: false}}
      app:token: {{secure: v1:abc}}
      app:private: {private}
    """
    manifest = "name: app\nruntime: {name: python}\nconfig: {size: {default: 2}}"
    files = {"Pulumi.yaml": manifest, "Pulumi.prod.yaml": settings, "Pulumi.test.yaml": "", "__main__.py": APP}
    app = project(tmp_path / "app", files)
    (app / "linked").symlink_to(private)
    exporter = "import pulumi; pulumi.export('name', 'shared')"
    base = project(
        tmp_path / "base", {"Pulumi.yaml": "name: base\nruntime: python\nmain: src", "src/__main__.py": exporter}
    )

    plan = read(app / "Pulumi.prod.yaml", base)

    [queue] = plan.after
    assert (queue.name, queue.account, queue.region, plan.gaps, plan.notes) == ("app-prod", A, "eu-west-1", [], [])
    assert queue["settings"] == ["012345678901", "2", UNKNOWN, {"most": 3, "strict": False}]
    assert (queue["fromBase"], queue["reads"], queue["variable"]) == ("shared", [True, False, False], "unset")
    assert not (app / "left-behind").exists()


PYTHON = {"Pulumi.yaml": "name: app\nruntime: python", "__main__.py": ""}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"main.tf": ""}, "give it with --terraform"),
        ({"Pulumi.yaml": "name: app\nruntime: nodejs"}, "its runtime is nodejs.*pulumi preview --json"),
        (PYTHON | {"Pulumi.yaml": "name: app\nruntime: python\nmain: .."}, "lacks the program"),
        (PYTHON | {"Pulumi.a.yaml": "", "Pulumi.b.yaml": ""}, "2 stacks; name each by its file"),
        (PYTHON, "cannot keep your files from it.*pulumi preview --json"),
    ],
)
def test_a_folder_that_cannot_be_run_safely_is_refused(tmp_path, monkeypatch, files, cause):
    monkeypatch.setattr(confinement, "gaps", lambda: ["your files"])
    with pytest.raises(InputError, match=cause):
        read(project(tmp_path, files))


@pytest.mark.skipif(bool(confinement.gaps()), reason="this kernel cannot confine a program")
def test_a_program_that_never_ends_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(pulumi_project, "MOST_SECONDS", 0.5)
    endless = project(tmp_path, PYTHON | {"__main__.py": "import threading; threading.Event().wait()"})
    children = set(psutil.Process().children())
    with pytest.raises(InputError, match=r"had not ended after 0\.5 seconds.*pulumi preview --json"):
        read(endless)
    assert set(psutil.Process().children()) <= children
