"""verify, reach, can, report and snapshot, on a plan and on its snapshot."""

import json
import re
import shutil
from html.parser import HTMLParser

import pytest

from bulkhead.spec.verification import Rule
from support.commands import REPOSITORY, User
from support.labs import SMALLEST
from support.networks import peered

# Everything that the default lab leaves at its default.
LAB = (
    SMALLEST.replace(
        "platform:\n", "nat: per-zone\nplatform:\n  domain_delegated: true\n  shared_services: [ecr.dkr, kms]\n"
    )
    + "    cluster: false\n    database: false\n"
    + "flows:\n"
    + "  - {from: platform, to: database, port: 5432, tenants: [tenant-a], reason: Backups}\n"
    + "  - {from: platform, to: gpu_hosts, port: 9400-9410, protocol: udp, reason: Metrics}\n"
    + "  - {from: tenant, to: runner, port: 514, tenants: [tenant-b], reason: Logs}\n"
)
HOSTILE = '"><script>alert(1)</script>\x1b[2J'


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("planned"))
    user.variables = {"BULKHEAD_CACHE": str(user.folder / "cache")}
    user.write_lab(LAB)
    user.run("snapshot", "estate", "--plan")
    assert [path.name for path in user.folder.iterdir()] == ["work"], "a plan needs no sandbox and no download"
    return user


def test_the_plan_holds_with_exactly_the_approved_flows(planned):
    report = planned.json("verify", "--snapshot", "estate")
    assert (report["verdict"], report["findings"]) == ("holds", [])
    assert {
        (access["source"], access["target"], access["what"])
        for access in report["access"]
        if access["area"] == "network"
    } == {
        *(
            ("platform", "tenant-a", what)
            for what in ("tcp/22 to gpu_hosts", "tcp/443 to cluster", "tcp/5432 to database")
        ),
        ("platform", "tenant-a", "udp/9400-9410 to gpu_hosts"),
        ("tenant-a", "platform", "tcp/443 to endpoints"),
        *(("the internet", tenant, "tcp/443 to load_balancer") for tenant in ("tenant-a", "tenant-b")),
    }


def test_the_estate_is_judged_by_the_lab_and_not_the_other_way_round(planned):
    (planned.cwd / "strict.yaml").write_text(
        LAB.partition("flows:")[0] + "flows: [{from: tenant, to: cluster, port: 443, reason: New}]"
    )
    found = planned.json("verify", "--snapshot", "estate", "--lab", "strict.yaml", status=1)["findings"]
    assert {"platform -> tenant-a database tcp/5432", "tenant-a -> platform cluster tcp/443"} <= {
        finding["subject"] for finding in found
    }

    (planned.cwd / "other.yaml").write_text(LAB.replace("name: demo", "name: other"))
    other = planned.json("verify", "--snapshot", "estate", "--lab", "other.yaml", status=1)
    assert (other["verdict"], [finding["rule"] for finding in other["findings"]]) == ("unknown", ["unowned"])


def test_reach_exits_0_only_when_reachable(planned):
    question = (
        "reach",
        "--snapshot",
        "estate",
        "--from",
        "demo-platform-runner",
        "--to",
        "demo-tenant-a-gpu-0",
        "--port",
    )
    answer = planned.json(*question, 22)
    assert (answer["verdict"], answer["blocked_by"], answer["path"][-1]["reply"]) == ("reachable", None, True)
    assert planned.run(*question, 23, status=1).stdout.startswith("blocked by security_group")
    assert "not a protocol" in planned.run(*question, 22, "--protocol", "tpc", status=2).stderr


def test_can_names_the_deciding_statement(planned):
    text = "".join(path.read_text() for path in (planned.cwd / "estate").rglob("RoleDetailList.json"))
    external_id = re.search(r"tenant-a-[0-9a-f]{16}", text)[0]
    [deploy] = (
        json.loads(path.read_text())["RoleDetailList"]
        for path in (planned.cwd / "estate").rglob("RoleDetailList.json")
        if external_id in path.read_text()
    )
    arn = next(role["Arn"] for role in deploy if role["RoleName"] == "demo-deploy")
    question = ("can", "--snapshot", "estate", "--as", "platform/deployer", "sts:AssumeRole", arn)
    [result] = planned.json(*question, "--context", f"sts:ExternalId={external_id}")["results"]
    assert [statement["sid"] for statement in result["statements"]] == ["DeployToTenants", "Platform"]
    assert planned.json(*question, status=1)["results"][0]["decision"] == "implicit_deny"
    assert (
        planned.json(*question[:5], "s3:GetObject", "arn:aws:s3:::unheard-of/a", status=1)["results"][0]["decision"]
        == "unknown"
    )


def test_a_snapshot_replaces_only_a_snapshot_and_asks_first(planned, user):
    shutil.copytree(planned.cwd / "estate", user.cwd / "estate")
    assert "--yes" in user.run("snapshot", "estate", status=2).stderr
    (user.cwd / "estate" / "notes.txt").write_text("mine")
    assert "something other than a snapshot" in user.run("snapshot", "estate", "--yes", status=2).stderr


def test_a_cut_off_file_gets_exit_2_and_its_name(user):
    (peered().save(user.cwd / "estate") / "Vpcs.json").write_text('{"Vpcs": [')
    assert "Vpcs.json" in user.json("verify", "--snapshot", "estate", status=2)["error"]


def test_a_snapshot_that_lacks_a_file_is_unknown_unless_the_owners_say_that_there_are_none(user):
    peered().save(user.cwd / "estate")
    owners, source = user.cwd / "owners.yaml", ("--snapshot", "estate", "--owners", "owners.yaml")
    owners.write_text("version: 1\nchecks: [network]\ntenants: [{name: red, vpcs: [vpc-a, vpc-b]}]\n")
    [finding] = user.json("verify", *source, status=1)["findings"]
    assert (finding["rule"], "EksClusters" in finding["subject"]) == ("unread", True)
    owners.write_text(f"{owners.read_text()}absent: [{finding['subject'].removeprefix('red ')}]")
    assert user.json("verify", *source)["verdict"] == "holds"


def test_names_stay_text_in_the_page_and_in_the_terminal(user):
    layout = peered()
    for item in (layout["Vpcs"][0], layout["Reservations"][1]["Instances"][0]):
        item["Tags"] = [{"Key": "Name", "Value": HOSTILE}]
    layout.save(user.cwd / "estate")
    (user.cwd / "owners.yaml").write_text(
        "version: 1\nchecks: [network]\ntenants: [{name: red, vpcs: [vpc-a]}, {name: blue, vpcs: [vpc-b]}]"
    )
    source = ("--snapshot", "estate", "--owners", "owners.yaml")
    shown = user.run("verify", *source, status=1).stdout
    assert HOSTILE.replace("\x1b", "\\x1b") in shown
    assert user.json("report", "page.html", *source, status=1)["verdict"] == "violated"

    tags, links, words, parser = set(), set(), [], HTMLParser()
    parser.handle_data = words.append
    parser.handle_starttag = lambda tag, pairs: (
        tags.add(tag),
        links.update(value for key, value in pairs if key in ("href", "src")),
    )
    parser.feed((user.cwd / "page.html").read_text())
    assert tags >= {"svg", "table", "article"}
    assert "script" not in tags
    assert all(link.startswith(("#", "data:")) for link in links)
    assert f"red can send all traffic to {HOSTILE}, in blue" in words


@pytest.mark.parametrize("rule", Rule)
def test_each_rule_has_its_page(rule):
    page = " ".join((REPOSITORY / "docs" / "rules" / f"{rule}.md").read_text().split())
    assert rule.meaning in page
    assert rule.fix in page
    assert f"(../rules/{rule}.md)" in (REPOSITORY / "docs/reference/verify.md").read_text()
