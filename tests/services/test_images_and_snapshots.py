"""Machine images and snapshots of every kind, shared with another account."""

import pytest

from bulkhead.services import dlm
from support.planner import OUTSIDER, A, B, policy, root
from support.stubbed import read_stubbed


def image(plan, account):
    plan.add("ec2.AmiLaunchPermission", imageId=plan.add("ec2.AmiFromInstance").id, accountId=account)


def disk(plan, account):
    plan.add("ec2.SnapshotCreateVolumePermission", snapshotId=plan.add("ebs.Snapshot").id, accountId=account)


def warehouse(plan, account):
    document = policy(root(account), "redshift-serverless:RestoreFromSnapshot", None)
    plan.add(
        "redshiftserverless.ResourcePolicy", resourceArn=plan.add("redshiftserverless.Snapshot")["arn"], policy=document
    )


SHARES = {
    "image": image,
    "image made elsewhere": lambda plan, account: plan.add(
        "ec2.AmiLaunchPermission", imageId="ami-1", accountId=account
    ),
    "disk": disk,
    "disk made elsewhere": lambda plan, account: plan.add(
        "ec2.SnapshotCreateVolumePermission", snapshotId="snap-1", accountId=account
    ),
    "database": lambda plan, account: plan.add("rds.Snapshot", sharedAccounts=[account]),
    "database copy": lambda plan, account: plan.add("rds.SnapshotCopy", sharedAccounts=[account]),
    "cluster": lambda plan, account: plan.add("rds.ClusterSnapshot", sharedAccounts=[account]),
    "cluster copy": lambda plan, account: plan.add("rds.ClusterSnapshotCopy", sharedAccounts=[account]),
    "lifecycle policy": lambda plan, account: plan.add(
        "dlm.LifecyclePolicy",
        description="nightly",
        policyDetails={"schedules": [{"name": "kept"}, {"shareRule": {"targetAccounts": [account]}}]},
    ),
    "warehouse": warehouse,
}


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize(("account", "rules"), [(A, {"tenant-access"}), (OUTSIDER, {"outside-access"}), (B, set())])
def test_a_share_is_judged_by_who_gets_it(plan, share, account, rules):
    SHARES[share](plan, account)
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("ec2.AmiLaunchPermission", {"imageId": "ami-1", "group": "all"}),
        (
            "ec2.AmiLaunchPermission",
            {"imageId": "ami-1", "organizationArn": "arn:aws:organizations::1:organization/o-1"},
        ),
        ("rds.Snapshot", {"sharedAccounts": ["all"]}),
    ],
)
def test_a_share_with_everyone_or_an_organisation_reaches_another_tenant(plan, kind, inputs):
    plan.add(kind, **inputs)
    assert "tenant-access" in plan.rules()


def test_a_second_permission_does_not_hide_the_first(plan):
    for account in (A, B):
        plan.add("ec2.AmiLaunchPermission", account, imageId="ami-1", accountId=account)
    assert plan.rules() == {"tenant-access"}


def test_a_live_lifecycle_policy_has_the_planned_shares(plan):
    SHARES["lifecycle policy"](plan, A)
    [planned] = plan.estate().access.resources.values()
    details = {"Schedules": [{"ShareRules": [{"TargetAccounts": [A]}]}]}
    [deployed] = read_stubbed(
        dlm.SERVICE,
        ("dlm get_lifecycle_policies", {"Policies": [{"PolicyId": "policy-1"}]}),
        (
            "dlm get_lifecycle_policy",
            {"Policy": {"PolicyArn": planned.arn, "Description": "nightly", "PolicyDetails": details}},
        ),
    ).access.resources.values()
    assert (deployed.name, deployed.policies[0].document) == (planned.name, planned.policies[0].document)
