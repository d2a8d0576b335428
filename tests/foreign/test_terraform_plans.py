"""Plans and states that the real OpenTofu printed; see tools/record_terraform.py."""

import copy
import json
from pathlib import Path

import pytest

from bulkhead import api
from bulkhead.app import terraform_plans
from bulkhead.app.callbacks import Callbacks
from bulkhead.errors import InputError
from bulkhead.preview.operations import Op
from bulkhead.services.base.planned import UNKNOWN

PROJECTS = Path(__file__).with_name("terraform")
REFERENCES, EVERYDAY = PROJECTS / "references" / "plan.json", PROJECTS / "everyday" / "plan.json"
CHANGE = PROJECTS / "two_accounts" / "change.json"
A, B, DEFAULT = "111111111111", "222222222222", "999999999999"


def read(*paths):
    return terraform_plans.read(paths, default_account=DEFAULT, callbacks=Callbacks())


def by_name(resources):
    return {resource.name: resource for resource in resources}


def change_of(plan, address):
    return next(entry["change"] for entry in plan["resource_changes"] if entry["address"] == address)


def expressions_of(plan, address):
    blocks = plan["configuration"]["root_module"]["resources"]
    return next(block["expressions"] for block in blocks if block["address"] == address)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="plan.json"):
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    return save


@pytest.fixture
def plan():
    return json.loads(REFERENCES.read_text())


@pytest.fixture
def change():
    return json.loads(CHANGE.read_text())


@pytest.fixture(scope="module")
def first():
    return by_name(read(REFERENCES).after)


def test_an_everyday_configuration_holds_from_its_first_plan():
    report = api.read_terraform(EVERYDAY).verify()
    assert (report.verdict, list(report.findings)) == ("holds", [])


@pytest.mark.parametrize(
    ("address", "key", "target"),
    [
        ("aws_subnet.pair[1]", "vpcId", "aws_vpc.main"),
        ("aws_route_table_association.literal", "subnetId", "aws_subnet.pair[1]"),
        ("aws_vpc_peering_connection.across", "peerVpcId", "aws_vpc.other"),
        ("module.literal.aws_security_group.this", "vpcId", 'module.network["right"].aws_vpc.this[0]'),
        ('module.network["left"].aws_internet_gateway.this[0]', "vpcId", 'module.network["left"].aws_vpc.this[0]'),
        ("aws_s3_bucket_policy.share", "bucket", "aws_s3_bucket.data"),
    ],
)
def test_a_certain_reference_is_linked(first, address, key, target):
    assert first[address][key] == first[target].id


def test_lists_and_inline_blocks_are_linked(first):
    web, database = first["aws_security_group.web"], first["aws_security_group.database"]
    assert first["aws_instance.web"]["vpcSecurityGroupIds"] == [web.id, database.id]
    assert database["ingress"][0]["securityGroups"] == [web.id]
    assert first["aws_route_table.inline"]["routes"] == [
        {"cidrBlock": "0.0.0.0/0", "gatewayId": first["aws_internet_gateway.main"].id},
        {"cidrBlock": "10.1.0.0/16", "vpcPeeringConnectionId": first["aws_vpc_peering_connection.across"].id},
    ]


@pytest.mark.parametrize(
    ("address", "keys"),
    [
        ("aws_subnet.by_local", {"vpcId"}),
        ("aws_route_table_association.crossed[0]", {"routeTableId", "subnetId"}),
        ('module.crossed["left"].aws_security_group.this', {"vpcId"}),
        ("aws_route_table.dynamic", {"routes"}),
        ("aws_security_group.unknown_rules", {"ingress"}),
        ("aws_db_subnet_group.splat", {"subnetIds"}),
        ("aws_iam_role.hidden_literal", {"managedPolicyArns"}),
        ("aws_sqs_queue.encoded", {"policy"}),
    ],
)
def test_what_the_json_loses_is_unknown(first, address, keys):
    assert set(first[address].unknown) == keys


@pytest.mark.parametrize(
    ("address", "name", "key", "references"),
    [
        ("aws_internet_gateway.main", "vpc_id", "vpcId", ["aws_vpc.main.id", "aws_vpc.main", "aws_vpc.other.id"]),
        ("aws_internet_gateway.main", "vpc_id", "vpcId", ["aws_vpc.main.id", "aws_vpc.main", "local.other"]),
        ("aws_internet_gateway.main", "vpc_id", "vpcId", ["terraform_data.script.id", "terraform_data.script"]),
        ("aws_sqs_queue.encoded", "policy", "policy", ["aws_iam_policy.read.arn", "aws_iam_policy.read"]),
        ("aws_instance.web", "subnet_id", "subnetId", ["var.other_account", "aws_subnet.by_local.id"]),
        ("aws_instance.web", "subnet_id", "subnetId", ["data.aws_subnet.missing.id"]),
        ("aws_sqs_queue.encoded", "policy", "policy", ["var.other_account"]),
        ("aws_route_table.inline", "route", "routes", ["aws_internet_gateway.main.id", "aws_internet_gateway.main"]),
    ],
)
def test_a_doubtful_reference_is_never_guessed(plan, saved, address, name, key, references):
    expressions_of(plan, address)[name] = {"references": references}
    assert key in by_name(read(saved(plan)).after)[address].unknown


def test_a_list_in_a_vpc_that_exists_may_hide_a_literal(plan, saved):
    group = change_of(plan, "aws_security_group.web")
    group["after"]["vpc_id"], group["after_unknown"]["vpc_id"] = "vpc-0123456789abcdef0", False
    assert by_name(read(saved(plan)).after)["aws_instance.web"].unknown == ["vpcSecurityGroupIds"]


def test_what_the_provider_chooses_is_absent(first):
    assert "policy" not in first["aws_s3_bucket.data"].values
    assert "policy" not in first["aws_sqs_queue.plain"].values
    assert "availabilityZone" not in first["aws_subnet.pair[0]"].inputs
    assert first["aws_instance.web"]["rootBlockDevice"] == {"deleteOnTermination": True, "encrypted": True}
    assert first["aws_vpc.main"]["tagsAll"] == {"cost_centre": "research"}


def test_a_policy_document_is_rebuilt_with_its_foreign_principal(first):
    allow, _ = json.loads(first["aws_s3_bucket_policy.share"]["policy"])["Statement"]
    assert set(allow["Principal"]["AWS"]) == {f"arn:aws:iam::{A}:root", f"arn:aws:iam::{B}:role/reader"}
    assert "tenant-access" in {finding.rule for finding in api.read_terraform(REFERENCES).verify().findings}


def test_a_deny_that_limits_callers_is_not_judged_with_an_unknown_path(plan, saved):
    deny = change_of(plan, "data.aws_iam_policy_document.share")["after"]["statement"][1]
    deny["condition"][0]["variable"] = "aws:SourceVpce"
    assert by_name(read(saved(plan)).after)["aws_s3_bucket_policy.share"].unknown == ["policy"]


def test_a_provisioner_is_a_resource_of_its_own():
    [script] = (resource for resource in read(REFERENCES).after if resource.type == "terraform:provisioner")
    assert script.name == "terraform_data.script"


def test_accounts_and_regions_follow_the_providers(first):
    places = {name: (resource.account, resource.region) for name, resource in first.items()}
    assert places["aws_iam_role.reader"] == (B, "us-east-1")
    assert places["aws_vpc.other"] == places["module.elsewhere.aws_vpc.this[0]"] == (A, "eu-west-1")


@pytest.mark.parametrize(
    ("expressions", "account"),
    [
        ({"region": {"constant_value": "eu-west-1"}}, DEFAULT),
        ({"profile": {"constant_value": "other"}}, UNKNOWN),
        ({"assume_role": [{"role_arn": {"references": ["local.role"]}}]}, UNKNOWN),
        ({}, UNKNOWN),  # It may have a dynamic assume_role block.
    ],
)
def test_only_the_same_credentials_share_the_default_account(plan, saved, expressions, account):
    providers = plan["configuration"]["provider_config"]
    providers["aws"]["expressions"], providers["aws.other"]["expressions"] = {}, expressions
    found = read(saved(plan))
    resources = by_name(found.after)
    assert (resources["aws_vpc.main"].account, resources["aws_vpc.other"].account) == (DEFAULT, account)
    assert found.uses_default_account


def test_two_stacks_with_the_same_addresses_get_different_ids(plan, saved):
    vpcs = [resource.id for resource in read(REFERENCES, saved(plan)).after if resource.type == "ec2.Vpc"]
    assert len(set(vpcs)) == len(vpcs) == 10


def test_a_change_has_its_operations():
    operations = by_name(read(CHANGE).operations)
    assert {name: operation.op for name, operation in operations.items()} == {
        "aws_route.across[0]": Op.DELETE,
        "aws_s3_bucket.scratch": Op.REPLACE,
        "aws_s3_bucket_policy.data": Op.UPDATE,
        "aws_ssm_parameter.password": Op.UPDATE,
    }
    assert [part.path for part in operations["aws_s3_bucket.scratch"].properties if part.replaces] == ["bucket"]


def test_a_forgotten_resource_stays_in_the_cloud(change, saved):
    change_of(change, "aws_s3_bucket.scratch").update(actions=["forget"], after=None, after_unknown={})
    found = read(saved(change))
    assert not by_name(found.operations)["aws_s3_bucket.scratch"].loses_data
    assert by_name(found.after)["aws_s3_bucket.scratch"].id == "scratch"


def test_an_owner_does_not_repeat_what_the_plan_takes_away(change):
    assert A in change_of(change, "aws_s3_bucket.data")["after"]["policy"]
    after = by_name(read(CHANGE).after)
    assert not {"policy", "grants"} & after["aws_s3_bucket.data"].values.keys()
    assert "routes" not in after["module.b.aws_route_table.this"].values


def test_a_state_has_its_accounts_in_its_arns(change, saved):
    found = read(saved(change["prior_state"]))
    accounts = {name: resource.account for name, resource in by_name(found.after).items()}
    assert (accounts["module.a.aws_route_table_association.this"], accounts["aws_route.across[0]"]) == (A, B)
    assert accounts["aws_vpc_peering_connection_accepter.across"] == A
    assert accounts["aws_vpc_peering_connection.across"] == B
    assert accounts["aws_s3_bucket.data"] == UNKNOWN  # Its ARN has none, and the state has two.
    assert not found.before


def test_sensitive_values_are_in_no_resource_or_operation(change, saved):
    text = repr([read(REFERENCES), read(CHANGE), read(saved(change["prior_state"]))])
    assert not any(secret in text for secret in ("correct-horse", "staple-in", "the-old-password", "the-new-password"))


def test_a_sensitive_name_is_hidden_in_the_id_and_the_arn(change, saved):
    parameter = change_of(change, "aws_ssm_parameter.password")
    for side in ("before", "after"):
        parameter[side] |= {
            "name": "codename",
            "id": "codename",
            "arn": f"arn:aws:ssm:us-east-1:{B}:parameter/codename",
        }
        parameter[f"{side}_sensitive"]["name"] = True
    assert "codename" not in repr(read(saved(change)))


def test_a_sensitive_policy_is_judged_but_not_shown_where_its_bucket_repeats_it(change, saved):
    policy, bucket = change_of(change, "aws_s3_bucket_policy.data"), change_of(change, "aws_s3_bucket.data")
    text = policy["before"]["policy"].replace("/*", "/hidden-prefix/*")
    marks = {"before_sensitive": {"policy": True}, "after_sensitive": {"policy": True}}
    policy.update(marks, actions=["no-op"], after=copy.deepcopy(policy["before"]))
    for side in ("before", "after"):
        policy[side]["policy"] = bucket[side]["policy"] = text
    path = saved(change)
    assert "hidden-prefix" not in repr(read(path))
    assert "tenant-access" in {finding.rule for finding in api.read_terraform(path).verify().findings}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04\x14\x00", "binary plan.*show -json"),
        (REFERENCES.read_bytes()[:5000], "cut short.*show -json"),
        (b'{"format_version": "1.2",}', "not valid JSON at line 1"),
        (b"", "empty"),
        (b"Terraform will perform the following actions", "not JSON"),
        (b'{"@level":"info"}\n{"@level":"info"}\n', "log that `plan -json` prints"),
        (b'{"version": 4, "lineage": "x", "resources": []}', "raw state.*show -json"),
        (b'{"steps": []}', "--pulumi"),
        (b'{"Resources": {}}', "not what `terraform show -json` prints"),
        (b'{"format_version": "2.0", "values": {}}', "format is 2.0"),
        (b'{"format_version": "1.0"}', "neither a plan nor a state"),
        (b'{"format_version": "1.2", "errored": true}', "ended with an error"),
        (b'{"format_version": "1.2", "complete": false}', "incomplete"),
        (b'{"format_version": "1.2", "resource_changes": [7]}', "not as Terraform writes it"),
        (b"[" * 100_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_refused_with_the_next_step(tmp_path, content, cause):
    (tmp_path / "plan.json").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "plan.json")


@pytest.mark.parametrize(
    "damage", [{"mode": "Managed"}, {"address": None}, {"address": "aws_vpc.main"}, {"change": {"actions": ["adopt"]}}]
)
def test_a_damaged_change_is_never_skipped(plan, saved, damage):
    plan["resource_changes"][0] |= damage
    with pytest.raises(InputError, match="not as Terraform writes it"):
        read(saved(plan))


def test_a_targeted_plan_is_refused(plan, change, saved):
    for whole, address in ((plan, "aws_sqs_queue.encoded"), (change, "aws_s3_bucket.data")):
        whole["resource_changes"] = [entry for entry in whole["resource_changes"] if entry["address"] != address]
        with pytest.raises(InputError, match=f"incomplete, as it lacks {address}"):
            read(saved(whole))


def test_powershells_utf_16_is_read(tmp_path, first):
    (tmp_path / "plan.json").write_text(REFERENCES.read_text(), encoding="utf-16")
    assert by_name(read(tmp_path / "plan.json").after).keys() == first.keys()
