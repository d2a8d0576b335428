"""A project's folder is applied into a sandbox, where its code can reach nothing of the user's."""

import io
import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from bulkhead import api
from bulkhead.errors import InputError
from bulkhead.foreign import terraform_applied
from bulkhead.programs import manifest
from bulkhead.programs.fetch import fetch_missing
from bulkhead.progress import Progress
from bulkhead.sandbox.opentofu import jail, project

PROJECTS = Path(__file__).with_name("terraform")
CHANGE = PROJECTS / "two_accounts" / "change.json"


@pytest.fixture(scope="module")
def can_confine():
    if sys.platform != "linux":
        pytest.skip("only Linux has namespaces")
    fetch_missing([manifest.BUBBLEWRAP, manifest.BUBBLEWRAPS_LIBRARY], Progress())
    if cause := jail.obstacle():
        pytest.skip(cause)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.usefixtures("can_confine")
def test_a_folder_shows_the_links_that_its_first_plan_loses(tmp_path):
    copied = shutil.copytree(PROJECTS, tmp_path / "projects")
    script = 'resource "terraform_data" "script" {\n  provisioner "local-exec" { command = "exit 1" }\n}\n'
    write(copied / "two_accounts", {"script.tf": script, "terraform.tfstate": "This is never read."})
    files = sorted(copied.rglob("*"))
    report = api.read_terraform(copied / "two_accounts").verify()
    rules = {finding.rule for finding in report.findings}
    assert report.verdict == "violated"
    assert {"stray-link", "tenant-access", "unmodelled"} <= rules
    assert not rules & {"unread", "undecided"}  # The provisioner would have failed, had it run.
    assert sorted(copied.rglob("*")) == files


@pytest.mark.usefixtures("can_confine")
def test_the_jail_has_only_loopback_and_nothing_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the user's own")
    write(tmp_path, {"note": "private"})
    code = (
        "import json, os, socket, sys; print(json.dumps([[name for _, name in socket.if_nameindex()], "
        "list(os.environ), os.path.exists(sys.argv[1]), os.path.exists(sys.argv[2]), os.access(sys.argv[2], os.W_OK)]))"
    )
    done = jail.confined(["-Sc", code, str(tmp_path / "note"), jail.__file__], b"", {})
    interfaces, variables, sees_note, sees_bulkhead, may_write = json.loads(done.stdout)
    assert "lo" in interfaces
    assert not any(name.startswith(("e", "w")) and name != "erspan0" for name in interfaces)
    assert not any(name.startswith("AWS") for name in variables)
    assert (sees_note, sees_bulkhead, may_write) == (False, True, False)


def test_only_the_project_and_its_modules_are_copied(tmp_path):
    repository = tmp_path / "repository"
    sources = ("../../modules/network", "../../notes", "../../../outside")
    write(tmp_path, {"outside/main.tf": "", "private": ""})
    write(repository, {".git/config": "", "modules/network/main.tf": "", "notes/keys": "", "envs/other/main.tf": ""})
    own = {"main.tf": "".join(f'module "m" {{ source = "{source}" }}\n' for source in sources), "policy.json": ""}
    left = ("terraform.tfstate", "terraform.tfstate.backup", ".env", ".terraform/environment", ".terraform/providers/a")
    write(repository / "envs/prod", own | dict.fromkeys((*left, ".terraform/modules/modules.json"), ""))
    (repository / "envs/prod/link").symlink_to(tmp_path / "private")
    (repository / "envs/prod/history").symlink_to(repository / ".git/config")
    archive, root = project.pack(repository / "envs/prod")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        names = set(tar.getnames())
    assert root == "envs/prod"
    assert names == {"modules/network/main.tf"} | {
        f"{root}/{name}" for name in (*own, ".terraform/modules/modules.json")
    }


@pytest.mark.parametrize(
    ("files", "platform", "cause"),
    [({"README.md": ""}, "linux", "no .tf file"), ({"main.tf": ""}, "darwin", "only Linux")],
)
def test_a_folder_that_cannot_be_applied_is_refused_with_the_command(tmp_path, monkeypatch, files, platform, cause):
    write(tmp_path, files)
    monkeypatch.setattr(jail, "sys", type("System", (), {"platform": platform}))
    with pytest.raises(InputError, match=f"{cause}.*terraform show -json"):
        api.read_terraform(tmp_path)


def test_the_home_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match="home folder"):
        project.pack(tmp_path)


def test_what_failed_or_does_not_read_back_is_a_gap():
    failures = {"aws_route.across[0]": "CreateRoute answered NotImplemented"}
    gaps = {gap.what: gap.reason for gap in terraform_applied.gaps(json.loads(CHANGE.read_text()), failures)}
    assert "CreateRoute answered NotImplemented" in gaps["aws_route.across[0]"]
    assert "does not read back its policy" in gaps["aws_s3_bucket_policy.data"]
    assert "aws_s3_bucket.data" not in gaps


@pytest.mark.parametrize(("kind", "is_a_gap"), [("aws_vpcs", True), ("aws_partition", False)])
def test_a_look_up_in_the_empty_sandbox_is_a_gap(kind, is_a_gap):
    found = {"address": f"data.{kind}.all", "mode": "data", "type": kind, "name": "all", "values": {}}
    plan = {"prior_state": {"values": {"root_module": {"resources": [found]}}}}
    assert any(terraform_applied.gaps(plan, {})) is is_a_gap


def test_the_sandboxs_random_ids_are_made_steady():
    text = CHANGE.read_text()
    [drawn] = {
        entry["change"]["after"]["id"]
        for entry in json.loads(text)["resource_changes"]
        if entry["address"] == "module.a.aws_vpc.this"
    }
    one, other = (json.loads(run) for run in (text, text.replace(drawn, "vpc-0123456789abcdef0")))
    assert terraform_applied.with_steady_ids(one, 0) == terraform_applied.with_steady_ids(other, 0)
    assert terraform_applied.with_steady_ids(one, 0) != terraform_applied.with_steady_ids(one, 1)
