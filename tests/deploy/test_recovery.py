"""What a killed creation made is adopted as the creation would have recorded it."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from bulkhead.deploy import recovery
from bulkhead.deploy.state import StackState, short_type
from bulkhead.sandbox import clients
from bulkhead.services import table
from bulkhead.services.base.import_ids import repeatable
from support.commands import NOTHING, record_at

FINDERS = {name: kind.import_id for name, kind in table.TYPES.items() if kind.import_id not in (None, repeatable)}
PROVIDER = {
    "urn": "urn:pulumi:s::p::pulumi:providers:aws::here",
    "type": "pulumi:providers:aws",
    "id": "1",
    "inputs": {},
}


def adopted(monkeypatch, inputs, reported, guessed=()):
    """From a provider that reads as Terraform's does: it overwrites what AWS reports, and an import loses inputs."""
    resource = {"urn": "urn:pulumi:s::p::aws:rds/instance:Instance::it", "type": "aws:rds/instance:Instance"}
    resource |= {"inputs": inputs, "provider": f"{PROVIDER['urn']}::1", "protect": True}
    state = StackState(
        "s", {"resources": [PROVIDER], "pending_operations": [{"type": "creating", "resource": resource}]}
    )
    monkeypatch.setitem(
        table.TYPES, "rds.Instance", replace(table.lookup("rds.Instance"), import_id=lambda *_: ["its-name"])
    )

    def refresh(resources):
        read = [
            given | {"id": "its-id", "inputs": {}, "outputs": (given["outputs"] or dict(guessed)) | reported}
            for given in resources[1:]
            if reported
        ]
        return StackState("s", {"resources": read})

    recovery.resolve_pending_operations(
        state, None, refresh, {"rds.Instance": {"port": 3306, "forceDestroy": False}}, print
    )
    assert not state.pending
    return list(state.managed())


def test_it_keeps_the_programs_inputs_and_options(monkeypatch):
    [found] = adopted(monkeypatch, {"ami": "ami-1"}, {"ami": "ami-1"})
    assert (found["id"], found["inputs"], found["protect"]) == ("its-id", {"ami": "ami-1"}, True)


def test_what_aws_does_not_report_is_as_it_was_asked_for(monkeypatch):
    inputs = {"manageMasterUserPassword": True, "skipFinalSnapshot": False}
    [found] = adopted(monkeypatch, inputs, {"port": 5432}, guessed={"skipFinalSnapshot": True})
    assert found["outputs"] == inputs | {"port": 5432, "forceDestroy": False}


def test_so_it_is_within_a_block(monkeypatch):
    guessed = {"accessConfig": {"mode": "API", "creatorIsAdmin": True}}
    [found] = adopted(monkeypatch, {"accessConfig": {"creatorIsAdmin": False}}, {"port": 5432}, guessed)
    assert found["outputs"]["accessConfig"] == {"mode": "API", "creatorIsAdmin": False}


def test_what_the_creation_had_yet_to_do_is_left_for_an_update(monkeypatch):
    [found] = adopted(monkeypatch, {"dropInvalidHeaders": True, "autoAccept": True}, {"dropInvalidHeaders": False})
    assert (found["outputs"]["dropInvalidHeaders"], found["outputs"].get("autoAccept")) == (False, None)


def test_what_has_gone_since_it_was_found_is_made_again(monkeypatch):
    assert adopted(monkeypatch, {"port": 5432}, {}) == []


@pytest.mark.exhaustive
def test_a_finished_creation_of_any_type_needs_no_update(copy):
    """One resource of each type in each stack is put back to how the engine notes it just before it is made."""
    undone = Counter()
    for path in copy.home.glob("sandbox/sandbox/state/.pulumi/stacks/*/*.json"):
        saved = json.loads(path.read_text())
        latest = saved["checkpoint"]["latest"]
        # A group that is adopted loses its outbound rules, as a new one has only AWS's own.
        kinds = FINDERS.keys() - {"ec2.SecurityGroup"}
        chosen = {
            resource["type"]: resource for resource in latest["resources"] if short_type(resource["type"]) in kinds
        }.values()
        latest["pending_operations"] = [
            {"type": "creating", "resource": {key: resource[key] for key in resource.keys() - {"id", "outputs"}}}
            for resource in chosen
        ]
        for resource in chosen:
            resource["pendingReplacement"] = True  # which holds its place before those that depend on it
        undone.update(short_type(resource["type"]) for resource in chosen)
        path.write_text(json.dumps(saved))
    (copy.home / "sandbox/sandbox/unfinished").touch()

    done = copy.run("up", "--no-refresh", "--no-verify", "--json")
    assert Counter(line.split()[2] for line in done.stderr.splitlines() if ": adopted " in line) == undone
    result = json.loads(done.stdout)
    assert result["changes"] == NOTHING, [step for stack in result["stacks"] for step in stack["steps"]]


def test_each_role_may_look_for_all_that_it_makes(deployed):
    management = clients.caller(record_at(deployed.endpoint), "us-east-1")
    paths = list(deployed.home.glob("sandbox/sandbox/state/.pulumi/stacks/*/*.json"))
    for path in paths:
        state = StackState(path.stem, json.loads(path.read_text())["checkpoint"]["latest"])
        made = {
            (state.role_for(managed), managed["type"], managed["inputs"].get("region")): managed
            for managed in state.managed(*FINDERS)
        }
        callers = {role: management.assuming(role) if role else management for role in {role for role, *_ in made}}
        for (role, kind, region), resource in made.items():
            caller = callers[role].in_region(region) if region not in (None, "us-east-1") else callers[role]
            assert list(FINDERS[short_type(kind)](caller, resource["inputs"])), resource["urn"]
    assert len(paths) == 4
    assert list(FINDERS["s3.Bucket"](management, {"bucket": "sandbox-not-made"})) == []
