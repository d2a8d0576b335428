"""The commands on anyone's plans, as a user and the GitHub Action run them."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from bulkhead.cli.app import app
from bulkhead.errors import InputError
from support.commands import REPOSITORY

RECORDED = Path(__file__).parent
EVERYDAY, TWO_ACCOUNTS = RECORDED / "terraform/everyday/plan.json", RECORDED / "terraform/two_accounts/change.json"
STATE, CHANGE = RECORDED / "pulumi/state.json", RECORDED / "pulumi/change.json"
HARMLESS = {"--terraform": EVERYDAY, "--pulumi": STATE}
HARMFUL = {"--terraform": TWO_ACCOUNTS, "--pulumi": CHANGE}
SECRETS = ("hunter2", "the-old-password", "the-new-password")
A, B, C = "111111111111", "222222222222", "123456789012"
OWNERS = f"""
version: 1
tenants:
  - {{name: red, accounts: ["{A}"]}}
  - {{name: blue, accounts: ["{B}"]}}
  - {{name: green, accounts: ["{C}"]}}
"""

for_both_tools = pytest.mark.parametrize("flag", HARMLESS)


@pytest.fixture(autouse=True)
def _in_a_folder_with_an_owners_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("owners.yaml").write_text(OWNERS)


def run(*arguments, status):
    """Run a command in this process, and return what it printed."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert not any(secret in result.output for secret in SECRETS)
    return result.stdout


def run_json(*arguments, status):
    return json.loads(run(*arguments, "--json", status=status))


@for_both_tools
def test_without_an_owners_file_the_output_says_what_was_assumed_and_what_was_not_tested(flag):
    printed = run("verify", flag, HARMLESS[flag], status=0)
    assert "Isolation holds" in printed
    assert "Each account is its own tenant, as no owners file was given" in printed
    assert "There is one tenant, so isolation between tenants was not tested" in printed


def test_two_accounts_are_two_tenants():
    report = run_json("verify", "--terraform", TWO_ACCOUNTS, status=1)
    assert (report["verdict"], report["coverage"]) == ("violated", {"modelled": 14, "harmless": 0, "unmodelled": 0})
    assert report["notes"] == [f"Each account is its own tenant, as no owners file was given: {A}, {B}."]


def test_an_owners_file_with_one_tenant_joins_its_accounts():
    Path("owners.yaml").write_text(f'version: 1\ntenants: [{{name: red, accounts: ["{A}", "{B}"]}}]')
    report = run_json("verify", "--terraform", TWO_ACCOUNTS, "--owners", "owners.yaml", status=0)
    assert report["notes"] == ["There is one tenant, so isolation between tenants was not tested."]


def test_an_owners_file_of_another_estate_is_one_finding():
    Path("owners.yaml").write_text(f'version: 1\ntenants: [{{name: red, accounts: ["{A}"]}}]')
    [finding] = run_json("verify", "--pulumi", STATE, "--owners", "owners.yaml", status=1)["findings"]
    assert "owners.yaml names none of the plan's accounts" in finding["summary"]


def test_an_account_that_nothing_names_must_be_given_if_the_owners_have_several():
    Path("owners.yaml").write_text(OWNERS.replace(C, "333333333333"))
    given = ("verify", "--pulumi", RECORDED / "pulumi/first-preview.json", "--owners", "owners.yaml")
    assert "give it with --account" in run(*given, status=1)
    printed = run(*given, "--account", A, status=1)
    assert ("--account" in printed, "red/iam.Role/hidden was not judged" in printed) == (False, True)


def test_several_paths_are_one_estate():
    counts = [
        sum(run_json("verify", *(f"--terraform={path}" for path in paths), status=status)["coverage"].values())
        for paths, status in (([EVERYDAY], 0), ([TWO_ACCOUNTS], 1), ([EVERYDAY, TWO_ACCOUNTS, EVERYDAY], 1))
    ]
    assert counts[0] + counts[1] == counts[2]


@pytest.mark.parametrize(
    ("flag", "rule", "line"), [("--terraform", "stray-link", {4, 5}), ("--pulumi", "outside-access", {6})]
)
def test_a_preview_writes_its_comment_and_its_sarif(flag, rule, line):
    files = ("--markdown", "comment.md", "--sarif", "findings.sarif")
    review = run_json("preview", flag, HARMFUL[flag], "--owners", "owners.yaml", *files, status=1)
    comment, sarif = Path("comment.md").read_text(), Path("findings.sarif").read_text()
    results = {result["ruleId"]: result for result in json.loads(sarif)["runs"][0]["results"]}
    assert {finding["rule"] for finding in review["findings"]} == results.keys() >= {rule, "data-loss"}
    place = results[rule]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"] in line) == ("owners.yaml", True)
    assert f"**{rule}**" in comment
    assert not any(secret in comment + sarif for secret in SECRETS)


@for_both_tools
def test_a_harmless_preview_passes(flag):
    assert run_json("preview", flag, HARMLESS[flag], status=0)["changes"]["create"] > 0
    assert "The change passes" in run("preview", flag, HARMLESS[flag], status=0)


@for_both_tools
def test_a_report_is_a_page_with_the_verdict(flag):
    run("report", "page.html", flag, HARMFUL[flag], "--owners", "owners.yaml", status=1)
    page = Path("page.html").read_text()
    assert "Isolation is violated" in page
    assert not any(secret in page for secret in SECRETS)
    assert run_json("report", "page.html", flag, HARMLESS[flag], status=0)["verdict"] == "holds"


@pytest.mark.parametrize(
    ("flag", "source", "destination", "verdict"),
    [
        ("--terraform", "aws_instance.worker", "internet", "reachable"),
        ("--terraform", "internet", "aws_instance.worker", "blocked"),
        ("--pulumi", "private", "private", "reachable"),
        ("--pulumi", "private", "internet", "blocked"),
    ],
)
def test_reach_takes_the_names_in_the_code(flag, source, destination, verdict):
    ends = ("--from", source, "--to", destination, "--port", 443)
    assert run_json("reach", flag, HARMLESS[flag], *ends, status=verdict != "reachable")["verdict"] == verdict


@pytest.mark.parametrize(
    ("flag", "who", "action", "resource", "decision"),
    [
        ("--terraform", "ec2.amazonaws.com", "sts:AssumeRole", "aws_iam_role.worker", "allowed"),
        ("--terraform", "aws_iam_role.worker", "s3:DeleteBucket", "aws_s3_bucket.data", "implicit_deny"),
        ("--pulumi", f"arn:aws:iam::{C}:root", "ecr:BatchGetImage", "old", "allowed"),
        ("--pulumi", "lambda.amazonaws.com", "sts:AssumeRole", "worker", "implicit_deny"),
    ],
)
def test_can_takes_the_names_in_the_code(flag, who, action, resource, decision):
    answer = run_json("can", "--as", who, action, resource, flag, HARMLESS[flag], status=decision != "allowed")
    assert answer["results"][0]["decision"] == decision


def test_hostile_names_stay_text():
    hostile = 'x"]\n```\n<img src=x>\x1b[2J'
    trust = {"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}]}
    types = {
        "aws_iam_role": {"name": "open", "assume_role_policy": json.dumps(trust)},
        "aws_caller_identity": {"account_id": hostile},
        hostile: {},
    }
    modes = {"aws_caller_identity": "data"}
    entries = [
        {"address": f"{kind}.{hostile}", "mode": modes.get(kind, "managed"), "type": kind, "name": "x", "values": given}
        for kind, given in types.items()
    ]
    state = {"format_version": "1.0", "values": {"root_module": {"resources": entries}}}
    Path("state.json").write_text(json.dumps(state))
    printed = run("preview", "--terraform", "state.json", "--markdown", "comment.md", status=1)
    run("report", "page.html", "--terraform", "state.json", status=1)
    comment = Path("comment.md").read_text()
    assert "<img" in printed
    assert "\x1b[2J" not in printed + comment
    assert not any(line.startswith("<img") for line in comment.splitlines())
    assert "<img" not in comment.partition("```mermaid")[2].partition("```")[0] + Path("page.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--terraform", STATE], "Give it with --pulumi"),
        (["--pulumi", "missing.json"], "cannot be read.*pulumi preview --json"),
        (["--terraform", EVERYDAY, "--pulumi", STATE], "leave out --terraform"),
        (["--terraform", EVERYDAY, "--account", "12"], "12 digits"),
    ],
)
def test_wrong_input_is_refused_with_the_next_step(arguments, cause):
    with pytest.raises(InputError, match=cause):
        run("verify", *arguments, status=None)


@pytest.mark.parametrize(
    ("inputs", "status", "summary"),
    [
        ({"PULUMI": "a state.json", "ACCOUNT": C}, 0, "The change passes"),
        ({"TERRAFORM": f"{EVERYDAY}\n  {TWO_ACCOUNTS}\n", "OWNERS": "owners.yaml"}, 1, "joins blue to red"),
        ({"TERRAFORM": "a state.json"}, 2, ""),
        ({}, 2, ""),
    ],
)
def test_the_actions_step_ends_as_the_preview_does_and_leaves_its_files(user, tmp_path, inputs, status, summary):
    step = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"][-1]
    (action := tmp_path / "the action").mkdir()
    (action / ".venv").symlink_to(user.python.parents[1])
    Path("a state.json").symlink_to(STATE)
    runner = {"GITHUB_ACTION_PATH": action, "RUNNER_TEMP": tmp_path}
    for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"):
        runner.setdefault(name, tmp_path / name).touch()
    environment = user.environment | dict.fromkeys(step["env"], "") | inputs | runner
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]  # GitHub runs a step so.
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    assert summary in runner["GITHUB_STEP_SUMMARY"].read_text()
    outputs = dict(line.split("=", 1) for line in runner["GITHUB_OUTPUT"].read_text().splitlines())
    assert {name for name, path in outputs.items() if Path(path).exists()} == (
        {"markdown", "sarif"} if summary else set()
    )
