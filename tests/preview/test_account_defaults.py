"""What the bundled lab's roles may do, and what the engine is told about its resources."""

import pytest

from bulkhead.deploy import plan
from bulkhead.deploy.program import PulumiProgram
from bulkhead.estate import planned as planned_estate
from bulkhead.estate.parse import parse
from bulkhead.isolation.iam.directory import PolicyDirectory
from bulkhead.isolation.iam.estate_query import ask
from bulkhead.isolation.iam.evaluation import evaluate
from bulkhead.isolation.ownership import Ownership
from bulkhead.preview.compare import compare
from bulkhead.spec import load, names
from support.commands import REPOSITORY
from support.labs import edited

ELB = "elasticloadbalancing.amazonaws.com"


@pytest.fixture(scope="module")
def decision(planned, bundled):
    estate = parse(planned_estate.responses(planned))
    directory, owners = PolicyDirectory(estate), Ownership.of_lab(bundled.lab, estate).accounts

    def decide(who, action, arn, context=None):
        [account] = (account for account, owner in owners.items() if owner == who.partition("/")[0])
        keys = {key.lower(): value for key, value in (context or {}).items()}
        request, _ = ask(directory, owners, who, action, arn.format(account), keys)
        return evaluate(request).decision

    return decide


def test_a_cluster_may_make_the_role_of_its_first_load_balancer_and_no_other(decision):
    def of_linking(service):
        arn = f"arn:aws:iam::{{}}:role/aws-service-role/{service}/AWSServiceRole"
        return decision("tenant-a/cluster", "iam:CreateServiceLinkedRole", arn, {"iam:AWSServiceName": service})

    assert of_linking(ELB) in ("allowed", "unknown")  # a plan does not hold the text of AWS's own policy
    assert of_linking("organizations.amazonaws.com") == "implicit_deny"


def test_the_verifier_may_use_a_key_only_to_describe_a_table(decision, planned):
    [key] = (
        resource["arn"] for resource in planned if resource.type == "kms.Key" and resource.stack.endswith("tenant-a")
    )
    assert (
        decision("tenant-a/verifier", "kms:Decrypt", key, {"kms:ViaService": "dynamodb.us-east-1.amazonaws.com"})
        == "allowed"
    )
    assert (
        decision("tenant-a/verifier", "kms:Decrypt", key, {"kms:ViaService": "s3.us-east-1.amazonaws.com"})
        == "implicit_deny"
    )
    assert decision("tenant-a/verifier", "kms:Decrypt", key) == "implicit_deny"
    assert (
        decision("tenant-a/verifier", "dynamodb:Scan", "arn:aws:dynamodb:us-east-1:{}:table/sandbox-leases")
        == "implicit_deny"
    )


def test_the_operator_may_enter_the_runner_and_no_node(decision):
    instance = "arn:aws:ec2:us-east-1:{}:instance/i-0123456789abcdef0"
    assert (
        decision("platform/operator", "ssm:StartSession", instance, {"ssm:resourceTag/bulkhead:role": "runner"})
        == "allowed"
    )
    assert decision("platform/operator", "ssm:StartSession", instance) == "implicit_deny"


def test_every_member_account_blocks_public_buckets_and_encrypts_new_disks(planned):
    for kind in ("s3.AccountPublicAccessBlock", "ebs.EncryptionByDefault"):
        assert {resource.name for resource in planned if resource.type == kind} == {
            "audit",
            "platform",
            "tenant-a",
            "tenant-b",
        }


@pytest.mark.parametrize("action", ["ec2:DisableEbsEncryptionByDefault", "s3:PutAccountPublicAccessBlock"])
def test_a_guardrail_keeps_those_defaults(decision, action):
    assert decision("tenant-a/gpu-hosts", action, "*") == "explicit_deny"
    assert decision("tenant-a/provisioner", action, "*") == "allowed"


def test_a_node_group_whose_creation_failed_is_made_again(planned):
    assert {tuple(resource.replaced_on) for resource in planned if resource.type == "eks.NodeGroup"} == {
        ("#initerror",)
    }


def test_no_new_default_image_replaces_a_host(planned):
    assert {"ami" in resource.ignored for resource in planned if resource.type == "ec2.Instance"} == {True}


@pytest.fixture(scope="module")
def edited_plan(bundled):
    """A tag is edited, tenant-b's cluster asks for new tags, and tenant-a's hosts move into a Capacity Block."""
    text = edited(bundled.text, "environment: lab", "environment: rehearsal")
    text = edited(text, "    cidr: 10.20.0.0/16\n", "    cidr: 10.20.0.0/16\n    cluster: {retag_nodes: true}\n")
    text = edited(text, "p5.48xlarge,", "p5.48xlarge, zones: [use1-az1], capacity_block: cr-0123456789abcdef0,")
    return plan.resources(load.loads(text), PulumiProgram(REPOSITORY))


def test_editing_a_tag_rolls_only_the_nodes_of_a_cluster_that_asks_for_it(planned, edited_plan):
    groups = [operation for operation in compare(planned, edited_plan) if operation.type == "eks.NodeGroup"]
    rolled = [group for group in groups if any(change.path.startswith("launchTemplate") for change in group.properties)]
    assert {names.stack_owner(group.stack) for group in groups} == {"platform", "tenant-a", "tenant-b"}
    assert {names.stack_owner(operation.stack) for operation in rolled} == {"tenant-b"}


def test_a_capacity_block_replaces_a_host_once_and_not_in_every_update(planned, edited_plan):
    hosts = [
        resource for resource in edited_plan if resource.type == "ec2.Instance" and resource.stack.endswith("tenant-a")
    ]
    assert {"instanceMarketOptions" in host.ignored for host in hosts} == {True}
    moved = {
        operation.label: operation.op for operation in compare(planned, edited_plan) if operation.type == "ec2.Instance"
    }
    assert (moved["tenant-a/ec2.Instance/gpu-0"], moved["tenant-b/ec2.Instance/gpu-0"]) == ("replace", "update")
