import json

import pytest

from bulkhead.services import ssm
from support.planner import PLATFORM, A, B


@pytest.mark.parametrize(
    ("shares", "rules"),
    [
        (None, set()),
        ({"type": "Share", "account_ids": B}, set()),
        ({"type": "Share", "account_ids": f"{B}, {A}"}, {"tenant-access"}),
        ({"type": "Share", "accountIds": "All"}, {"tenant-access", "outside-access"}),
        ({"type": "Share", "accounts": A}, {"undecided"}),
    ],
)
def test_a_documents_shares_are_judged(plan, shares, rules):
    plan.add("ssm.Document", permissions=shares)
    assert plan.rules() == rules


def test_a_parameter_may_hold_another_accounts_arn(plan):
    plan.add("ssm.Parameter", name="/deployer", value=f"arn:aws:iam::{PLATFORM}:role/deployer")
    assert plan.rules() == set()


def test_the_plan_and_the_cloud_agree(plan, cloud):
    client = cloud.client("ssm")
    step = {"action": "aws:runShellScript", "name": "run", "inputs": {"runCommand": ["true"]}}
    client.create_document(
        Name="setup", DocumentType="Command", Content=json.dumps({"schemaVersion": "2.2", "mainSteps": [step]})
    )
    client.modify_document_permission(Name="setup", PermissionType="Share", AccountIdsToAdd=[A])
    client.put_parameter(Name="/app/size", Value="1", Type="String", Tier="Advanced")
    client.get_parameter(Name="/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id")
    plan.add("ssm.Document", name="setup", permissions={"type": "Share", "account_ids": A})
    plan.add("ssm.Parameter", name="/app/size", value="1")
    planned, deployed = (
        {arn: [found.document for found in resource.policies] for arn, resource in estate.access.resources.items()}
        for estate in (plan.estate(), cloud.read(ssm.SERVICE))
    )
    assert planned == deployed
    assert list(map(len, planned.values())) == [1, 0]
