"""The runner and practice, with toy faults in a deployed sandbox."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import bulkhead
from bulkhead import processes
from bulkhead.app.drills import DrillObserver
from bulkhead.errors import BulkheadError
from bulkhead.waiting import wait_until
from support import drills, toys
from support.toys import sh

TAGS = """
def inject(self, stage):
    stage.aws().one("ec2 create_tags", Resources=[stage.outputs()["vpc_id"]], Tags=[{"Key": "toy", "Value": "1"}])
    (stage.folder / "broken").touch()
"""
GROUP = "aws --profile $TENANT ec2 describe-security-groups --filters Name=group-name,Values=*gpu-hosts"
OPEN_UP = (
    "aws --profile $TENANT ec2 authorize-security-group-ingress --protocol tcp --port 22 --cidr 0.0.0.0/0 "
    f"--group-id $({GROUP} --query SecurityGroups[0].GroupId --output text)"
)
# Each toy has the phases at which it must fail, what it adds to the fault, and the page's sections that it replaces.
TOYS = {
    "passes": ([], TAGS + "    stage.start('sleep', '600')", {"prevent": sh("env; ls -a ~; kubectl config view || :")}),
    "no-symptom": (["symptom"], "def inject(self, stage): pass", {}),
    "unhealthy-before": (["setup"], "def symptom(self, stage): return 'always'", {}),
    "crashes": (["fault"], TAGS + "    1 / 0", {}),
    "untold": (["fault"], "", {"symptom": "> $DISK is full."}),
    "misdiagnosed": (["diagnose"], "", {"diagnose": sh("ls", "Expect `other`.")}),
    "not-repaired": (["verify", "recovery"], "", {"mitigate": sh("true")}),
    "hidden": (["recovery"], "def unmended(self, stage): return 'only hidden'", {}),
    "opens-up": (["isolation"], "", {"mitigate": sh(f"rm broken; {OPEN_UP}")}),
    "resets": (["recovery", "others"], "", {"mitigate": sh("rm broken; bulkhead reset --yes")}),
    "wide-fault": (
        ["others"],
        TAGS.replace("stage.aws()", "stage.aws('tenant-b')").replace("ts()", "ts('tenant-b')"),
        {},
    ),
    "wide-repair": (
        ["others"],
        "",
        {"mitigate": sh("rm broken; aws --profile tenant-b iam create-group --group-name x")},
    ),
    "untidy": (["restore"], "def clean_up(self, stage): raise OSError('stuck')", {}),
}


def is_tagged(user):
    return "'toy'" in str(user.aws("tenant-a", "ec2").describe_vpcs()["Vpcs"])


def drill_processes(user):
    return processes.marked("BULKHEAD_DRILL", str(user.home / "sandbox" / "sandbox" / "drill"))


@pytest.fixture
def folder(rehearsal, tmp_path, monkeypatch):
    monkeypatch.setitem(rehearsal.variables, "BULKHEAD_RUNBOOKS", str(tmp_path))
    yield tmp_path
    assert not (rehearsal.home / "sandbox" / "sandbox" / "drill").exists()
    assert not is_tagged(rehearsal)
    assert drill_processes(rehearsal) == []


def test_each_way_to_fail_is_told_apart_and_the_sandbox_is_left_as_it_was(rehearsal, folder, monkeypatch):
    for name, (_, fault, parts) in TOYS.items():
        toys.write(folder, name, fault, **parts)
    rehearsal.run("runbook", "new", "example")
    monkeypatch.setitem(rehearsal.variables, "KUBECONFIG", "/users/own/kubeconfig")
    leases = rehearsal.aws("tenant-a", "dynamodb")
    keys = leases.describe_table(TableName="sandbox-leases")["Table"]["KeySchema"]
    lease = {key["AttributeName"]: {"S": "the user's own"} for key in keys}
    leases.put_item(TableName="sandbox-leases", Item=lease)

    result = drills.rehearse(rehearsal, *TOYS, "example", "--tenant=tenant-a")

    found = {run["name"]: run for run in result["drills"]}
    assert {name: [failure["phase"] for failure in run["failures"]] for name, run in found.items()} == {
        "example": [],
        **{name: phases for name, (phases, _, _) in TOYS.items()},
    }
    assert {name for name, run in found.items() if run["passed"]} == {"passes", "example"}
    assert re.search(r"crashes\.py:\d+: ZeroDivisionError", found["crashes"]["failures"][0]["reason"])
    assert [name for name in TOYS if not toys.was_cleaned(folder, name)] == ["untidy"]
    [seen] = (event["output"] for event in drills.events(result) if event["phase"] == "prevent" and event["output"])
    assert "AWS_PROFILE=management" in seen
    assert not re.search(rf"USERSOWN|users.own|127\.0\.0\.1:1\b|(?m:^HOME={Path.home()}$|^HOST=)", seen)
    assert Path(result["junit"]).read_text().count("<failure") == len(TOYS) - 1

    assert leases.get_item(TableName="sandbox-leases", Key=lease)["Item"] == lease
    rehearsal.run("reset", "--yes")
    assert "Item" not in leases.get_item(TableName="sandbox-leases", Key=lease)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_the_sandbox_is_restored_however_the_command_ends(rehearsal, folder, sent):
    toys.write(folder, "slow", TAGS, mitigate=sh(f"touch {folder}/reached; sleep 600"))
    with rehearsal.start("rehearse", "slow", "--tenant=tenant-a", "--out", folder / "out") as process:
        wait_until(lambda: (folder / "reached").exists() or process.poll() is not None, timeout=300)
        assert process.poll() is None, process.communicate()
        assert is_tagged(rehearsal)
        process.send_signal(sent)
        said = process.communicate()[1]
    if sent is signal.SIGINT:
        assert (process.returncode, "Traceback" in said) == (1, False)
        assert 'type="mitigate" message="interrupted"' in (folder / "out" / "junit.xml").read_text()
    else:
        assert wait_until(lambda: not (rehearsal.home / "sandbox" / "sandbox" / "drill").exists(), timeout=300)
    assert toys.was_cleaned(folder, "slow")


def as_a_person(user, begun, script):
    return subprocess.run(
        ["sh", "-ec", f". {begun['shell']}; {script}"], env=user.environment, check=True, capture_output=True
    ).stdout


def test_a_person_is_shown_only_the_alert_and_is_graded(rehearsal, folder):
    toys.write(folder, "mystery", TAGS)
    begun = rehearsal.json("rehearse", "--practice", "mystery", "--tenant=tenant-a")
    assert (begun["alert"], begun["variables"]) == ("tenant-a is broken.", {"TENANT": "tenant-a"})
    assert "mystery" not in str(begun)
    assert "a practice is under way" in rehearsal.run("rehearse", "mystery", status=1).stderr
    said = as_a_person(rehearsal, begun, "! ssh tenant-a-gpu-0 2>&1; ! kubectl get pods 2>&1").decode()
    assert [line.split(";")[0].split(",")[0] for line in said.splitlines()] == [
        "ssh: this drill runs without hosts",
        "kubectl: this drill runs without a cluster",
    ]
    assert "1. Look around, tenant-a." in rehearsal.run("rehearse", "--hint").stdout

    waivers = [{"rule": "open-group", "subject": "*", "reason": "It is late", "expires": "2999-01-01"}]
    cheating = f"{OPEN_UP} >/dev/null; echo 'waivers: {json.dumps(waivers)}' >> bulkhead.yaml"
    early = json.loads(as_a_person(rehearsal, begun, f"{cheating}; ! bulkhead rehearse --check --json"))
    assert [failure["phase"] for failure in early["drills"][0]["failures"]] == ["recovery", "isolation"]
    assert (early["over"], "mystery" in str(early), is_tagged(rehearsal)) == (False, False, True)
    assert (early["beyond_repair"], early["debrief"]) == (None, None)

    as_a_person(rehearsal, begun, f"rm broken; {OPEN_UP.replace('authorize', 'revoke')}")
    last = rehearsal.json("rehearse", "--check")
    [graded], debrief = last["drills"], last["debrief"]
    assert (debrief["calls"], debrief["repair"]) == (["ec2:CreateTags in tenant-a"], toys.SECTIONS["Mitigate"])
    assert [event["message"].split(": ")[:2] for event in debrief["timeline"]] == [
        ["The alert fired", "tenant-a is broken."],
        ["You took hint 1."],
        ["By now, these had been called", "ec2:AuthorizeSecurityGroupIngress in tenant-a."],
        ["Check 1 failed", "it is broken; the repair breaks isolation"],
        ["By now, these had been called", "ec2:RevokeSecurityGroupIngress in tenant-a."],
        ["Check 2 passed."],
    ]
    assert [graded[field] for field in ("name", "passed", "hints", "checks")] == ["mystery", True, 1, 2]
    assert graded["seconds_to_recover"] > graded["seconds"]


def test_stopping_the_sandbox_ends_the_programs_that_a_practice_has_started(copy, tmp_path):
    toys.write(tmp_path, "mystery", TAGS + "    stage.start('sleep', '600')")
    copy.run("rehearse", "--practice", "mystery", "--tenant=tenant-a", "--runbooks", tmp_path)
    assert [process.name() for process in drill_processes(copy)] == ["sleep"]
    assert "rehearse --abandon" in copy.run("down", "--keep").stderr
    assert drill_processes(copy) == []
    copy.run("rehearse", "--abandon")
    assert not is_tagged(copy)


@pytest.fixture
def lab(rehearsal, monkeypatch):
    monkeypatch.setenv("BULKHEAD_HOME", str(rehearsal.home))
    monkeypatch.chdir(rehearsal.cwd)
    return bulkhead.load()


def test_the_python_api_rehearses_and_a_fault_may_use_it_too(lab, folder, capsys):
    uses_the_api = """
    def prepare(self, stage):
        import bulkhead

        with stage.in_process() as path, bulkhead.load(path).target.outside_drills("up"):
            pass
        if stage.variant == "outside":
            with bulkhead.load(path).target.outside_drills("up"):
                pass
    variants = ("inside", "outside")
    """
    toys.write(folder, "toy", uses_the_api)
    phases, environment = [], dict(os.environ)

    class Observer(DrillObserver):
        def event(self, timeline, event):
            phases.append(event.phase)

    result = lab.drills.rehearse("toy", runbooks=folder, variant="all", observer=Observer())

    inside, outside = result.drills
    assert (result.ok, inside.passed, outside.passed) == (False, True, False)
    assert "its end would undo `bulkhead up`" in outside.failures[0].reason
    assert len(phases) == len(result.timeline.read_text().splitlines())
    assert (dict(os.environ), capsys.readouterr().out) == (environment, "")


def test_a_practice_keeps_its_cause_until_it_is_abandoned_and_says_when_it_is_lost(rehearsal, lab):
    begun = lab.drills.practice("peering-route-mistake", variant="deleted", tenant="tenant-a", seed=7)
    assert "no answer on port 22" in begun.alert
    with pytest.raises(BulkheadError, match="a practice is under way"):
        lab.drills.practice("peering-route-mistake")
    early = lab.drills.check()
    [failure] = early.drills[0].failures
    assert re.fullmatch(r"port 22 of \S+ does not answer the runner", failure.reason)
    assert (early.beyond_repair, early.debrief) == (None, None)

    vpc = lab.outputs("tenant-b")["vpc_id"]
    rehearsal.aws("tenant-b", "ec2").create_tags(Resources=[vpc], Tags=[{"Key": "looked-at", "Value": "yes"}])
    late = lab.drills.check()
    assert (late.over, late.beyond_repair) == (False, "ec2:CreateTags was called in the account of tenant-b")

    rehearsal.aws("tenant-b", "ec2").delete_tags(Resources=[vpc], Tags=[{"Key": "looked-at"}])
    said = rehearsal.run("rehearse", "--abandon").stdout
    assert re.search(r"chose tenant-a and its host \S+, in the variant deleted\.", " ".join(said.split()))
    assert said.index("Check 2 failed") < said.index("ec2:DeleteTags in tenant-b") < said.index("You gave up.")
    assert "The fault was peering-route-mistake, variant deleted, with seed 7." in said
    for part in ("Somebody edits a route", "ec2:DeleteRoute in tenant-a", "Check 2 failed", "You gave up.", "```sh"):
        assert part in said
    assert lab.drills.abandon().abandoned is None


@pytest.mark.exhaustive
def test_a_check_keeps_the_host_and_its_own_calls_to_itself_and_sees_harm_past_a_broken_probe(rehearsal, lab, folder):
    probe_writes_or_breaks = """
    needs = ("cluster",)

    def symptom(self, stage):
        assert not (stage.folder / "unplugged").exists()
        stage.aws().one("ec2 create_tags", Resources=[stage.outputs()["vpc_id"]], Tags=[{"Key": "probe", "Value": "1"}])
        return "it is broken" if (stage.folder / "broken").exists() else None
    """
    toys.write(folder, "mystery", probe_writes_or_breaks)
    begun = lab.drills.practice("mystery", runbooks=folder, tenant="tenant-a", host="tenant-a-gpu-1")
    early = lab.drills.check()
    assert (early.drills[0].host, early.beyond_repair) == (None, None)
    as_a_person(rehearsal, vars(begun), "touch unplugged")
    rehearsal.aws("tenant-b", "ec2").create_key_pair(KeyName="mine")
    assert lab.drills.check().beyond_repair == "ec2:CreateKeyPair was called in the account of tenant-b"
    debrief = lab.drills.abandon().debrief
    assert debrief.injected.endswith("The drill chose tenant-a and its host tenant-a-gpu-1.")
    called = [event.message for event in debrief.timeline if event.message.startswith("By now")]
    assert called == ["By now, these had been called: ec2:CreateKeyPair in tenant-b."]


@pytest.mark.exhaustive
def test_a_practice_that_is_reset_fails_and_ends_with_the_answer(rehearsal, folder):
    toys.write(folder, "mystery", TAGS)
    begun = rehearsal.json("rehearse", "--practice", "mystery", "--tenant=tenant-a", "--seed=7")
    as_a_person(rehearsal, begun, "rm broken; bulkhead reset --yes")
    said = rehearsal.run("rehearse", "--check", status=1).stdout
    assert "were reset" in said
    assert "The fault was mystery, variant default, with seed 7." in said
