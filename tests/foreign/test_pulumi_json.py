"""Previews and states of Pulumi's. Those in pulumi/ were recorded from the engine 3.125 on a sandbox."""

import json
from pathlib import Path

import pytest

from bulkhead import api
from bulkhead.app import pulumi_plans
from bulkhead.app.callbacks import Callbacks
from bulkhead.deploy.stack_preview import UNKNOWN as NOT_YET
from bulkhead.errors import InputError
from bulkhead.services.base.planned import UNKNOWN
from support.planner import MANAGEMENT, OUTSIDER, A, B, policy, root

RECORDED = Path(__file__).with_name("pulumi")
FIRST, STATE, CHANGE = (RECORDED / f"{name}.json" for name in ("first-preview", "state", "change"))


def read(*paths):
    return pulumi_plans.read(paths, default_account=B, callbacks=Callbacks())


def by_label(resources):
    return {f"{resource.type} {resource.name}": resource for resource in resources}


def creation(token, name, inputs, depends_on=None, provider=None, **more):
    urn = f"urn:pulumi:dev::test::{token}::{name}"
    sources = {key: [step["urn"] for step in steps] for key, steps in (depends_on or {}).items()}
    state = {"urn": urn, "type": token, "custom": True, "inputs": inputs, "propertyDependencies": sources, **more}
    return {"op": "create", "urn": urn, "newState": state | ({"provider": f"{provider['urn']}::x"} if provider else {})}


@pytest.fixture
def saved(tmp_path):
    def save(document, name="plan.json"):
        (tmp_path / name).write_text(document if isinstance(document, str) else json.dumps(document))
        return tmp_path / name

    return save


def test_a_first_preview_is_linked_by_its_dependencies():
    plan = read(FIRST)
    made = by_label(plan.after)
    table, association = made["ec2.RouteTable routes"], made["ec2.RouteTableAssociation private"]
    assert table["routes"][0]["gatewayId"] == made["ec2.InternetGateway out"].id
    assert (association["subnetId"], association["routeTableId"]) == (made["ec2.Subnet private"].id, table.id)
    assert (made["ecr.Repository old"].region, made["ecr.Repository old"]["tagsAll"]) == ("us-west-2", {"team": "shop"})
    assert (table.account, table.region, plan.uses_default_account, plan.before) == (B, "us-east-1", True, [])
    assert made["iam.Role hidden"].unknown == ["assumeRolePolicy"]


def test_a_state_names_its_own_account_and_its_secret_policy_is_judged_unseen():
    plan = read(STATE)
    assert ({resource.account for resource in plan.after}, plan.uses_default_account) == ({MANAGEMENT}, False)
    assert "hunter2" in STATE.read_text()
    assert "hunter2" not in repr(plan)
    assert api.read_pulumi(STATE).verify().verdict == "holds"


def test_a_change_has_both_sides_and_one_operation_for_each_resource():
    plan = read(CHANGE)
    before, after = by_label(plan.before), by_label(plan.after)
    assert {(operation.type, operation.op) for operation in plan.operations} == {
        ("iam.Role", "update"),
        ("ec2.Subnet", "replace"),
        ("ec2.RouteTableAssociation", "replace"),
        ("ecr.Repository", "delete"),
    }
    assert before.keys() - after.keys() == {"ecr.Repository old"}
    assert after["iam.Role worker"]["arn"] == before["iam.Role worker"]["arn"]
    assert after["ec2.RouteTableAssociation private"]["subnetId"] == after["ec2.Subnet private"].id
    assert after["ec2.Subnet private"].id != before["ec2.Subnet private"].id
    review = api.read_pulumi(CHANGE).preview()
    assert (review.verdict, [grant.source for grant in review.access.gained]) == ("violated", ["outside"])


def test_a_preview_without_its_unchanged_resources_has_a_gap(saved):
    document = json.loads(CHANGE.read_text())
    document["steps"] = [step for step in document["steps"] if step["op"] != "same"]
    [gap] = read(saved(document)).gaps
    assert ("--show-sames" in gap.reason, read(CHANGE).gaps) == (True, [])


def test_a_link_that_the_dependencies_leave_open_stays_unknown(saved):
    one, two = (creation("aws:ec2/subnet:Subnet", name, {}) for name in "12")
    left, right = (creation("aws:ec2/natGateway:NatGateway", name, {}) for name in "lr")
    chooser = creation("command:local:Command", "chooser", {})
    users = {
        "both": ("subnetIds", [NOT_YET, NOT_YET], [one, two]),
        "either": ("subnetId", NOT_YET, [one, two]),
        "whole-list": ("subnetIds", NOT_YET, [one, two]),
        "computed": ("subnetId", NOT_YET, [one, chooser]),
        "other-type": ("routeTableId", NOT_YET, [one]),
        "crossed": ("routes", [{"natGatewayId": NOT_YET}, {"natGatewayId": NOT_YET}], [left, right]),
    }
    steps = [creation("test:index:User", name, {key: value}, {key: on}) for name, (key, value, on) in users.items()]
    made = {found.name: found for found in read(saved({"steps": [one, two, left, right, chooser, *steps]})).after}
    assert made["both"]["subnetIds"] == [made["1"].id, made["2"].id]
    assert {name for name in users if made[name].unknown} == users.keys() - {"both"}


@pytest.mark.parametrize(
    ("config", "account"),
    [
        ({"assumeRoles": json.dumps([{"roleArn": f"arn:aws:iam::{A}:role/admin"}])}, A),
        ({"assumeRole": json.dumps({"roleArn": f"arn:aws:iam::{A}:role/admin"})}, A),
        ({"profile": "theirs", "allowedAccountIds": json.dumps([A])}, A),
        ({}, B),
        ({"assumeRoles": NOT_YET}, UNKNOWN),
        ({"assumeRoles": "[secret]"}, UNKNOWN),
        ({"profile": "theirs"}, UNKNOWN),
    ],
)
def test_a_provider_is_in_the_account_that_it_names_and_never_in_a_guessed_one(saved, config, account):
    provider = creation("pulumi:providers:aws", "own", config)
    [queue] = read(saved({"steps": [provider, creation("aws:sqs/queue:Queue", "jobs", {}, provider=provider)]})).after
    assert queue.account == account


def test_stacks_of_one_name_in_two_accounts_are_one_estate(saved):
    def stack(account, trusted):
        role = creation("aws:iam/role:Role", "reader", {"assumeRolePolicy": policy(root(trusted), "sts:AssumeRole")})
        steps = [role, creation("aws:ec2/vpc:Vpc", "main", {"cidrBlock": f"10.{account[0]}.0.0/16"})]
        return saved({"config": {"aws:allowedAccountIds": json.dumps([account])}, "steps": steps}, f"{account}.json")

    assert len({resource.id for resource in read(stack(A, A), stack(B, B)).after}) == 4
    assert api.read_pulumi([stack(A, A), stack(B, B)]).verify().verdict == "holds"
    assert api.read_pulumi([stack(A, A), stack(B, A)]).verify().verdict == "violated"
    with pytest.raises(InputError, match="it is of the same stack as"):
        read(STATE, CHANGE)


def test_an_input_that_is_declared_secret_is_hidden_even_if_the_file_shows_it(saved):
    trust = policy({"AWS": f"arn:aws:iam::{OUTSIDER}:user/hunter2"}, "sts:AssumeRole")
    role = creation("aws:iam/role:Role", "r", {"assumeRolePolicy": trust}, additionalSecretOutputs=["assumeRolePolicy"])
    review = api.read_pulumi(saved({"steps": [role]})).preview()
    assert (review.verdict, "hunter2" in repr(review), OUTSIDER in repr(review)) == ("violated", False, False)


def test_one_encrypted_secret_does_not_pass_for_another_that_is_a_name(saved):
    bucket = creation("aws:s3/bucket:Bucket", "data", {"bucket": "[secret]", "acl": "[secret]"})
    assert {"bucket", "acl"} <= set(read(saved({"steps": [bucket]})).after[0].unknown)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FIRST.read_text()[:900], "it is cut short.*pulumi preview --json"),
        ("PK\x03\x04", "binary"),
        ({"format_version": "1.2", "resource_changes": []}, "Give it with --terraform"),
        ({"version": 9, "deployment": {}}, "its version is 9.*pulumi stack export"),
        ({"version": 3, "deployment": None}, "has not been deployed"),
        ({"resourcePlans": {}}, "--save-plan"),
        ({"steps": [], "diagnostics": [{"severity": "error", "message": "hunter2"}]}, "the preview failed"),
        ({"steps": [{"op": "teleport"}]}, "a step 'teleport'"),
        ({"steps": [{"op": "create", "newState": 7}]}, "not as Pulumi writes it"),
        ([], "neither a preview nor a state"),
    ],
    ids=range(10),
)
def test_any_other_file_is_refused_with_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=cause) as refused:
        read(saved(content))
    assert "hunter2" not in str(refused.value)
