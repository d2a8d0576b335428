import json
from dataclasses import replace

import pytest

from bulkhead.services import iam
from bulkhead.services.base.documents import json_object
from bulkhead.services.base.planned import UNKNOWN
from support.planner import MANAGEMENT, PLATFORM, A, B, policy, root

READ_DATA = policy(None, "s3:GetObject", "arn:aws:s3:::data/*")
FOR_LAMBDA = policy({"Service": "lambda.amazonaws.com"}, "sts:AssumeRole", None)


def give(plan, form, role, document):
    """Give a role of the platform a policy, in one of the forms that the provider has."""
    arn = plan.add("iam.Policy", account=PLATFORM, policy=document)["arn"]
    inputs = {
        "iam.RolePolicy": {"role": role, "policy": document},
        "iam.RolePolicyAttachment": {"role": role, "policyArn": arn},
        "iam.RolePolicyAttachmentsExclusive": {"roleName": role, "policyArns": [arn]},
        "iam.PolicyAttachment": {"roles": [role.upper()], "policyArn": arn},
    }
    plan.add(form, account=PLATFORM, **inputs[form])


def add_viewer(plan, trusted=A, **more):
    trust = policy(root(trusted), "sts:AssumeRole", None)
    return plan.add("iam.Role", account=PLATFORM, name="viewer", assumeRolePolicy=trust, **more)


@pytest.mark.parametrize(
    "form", ["iam.RolePolicy", "iam.RolePolicyAttachment", "iam.RolePolicyAttachmentsExclusive", "iam.PolicyAttachment"]
)
@pytest.mark.parametrize(("trusted", "rules"), [(A, {"platform-access"}), (PLATFORM, set())])
def test_each_form_of_policy_counts(plan, form, trusted, rules):
    give(plan, form, add_viewer(plan, trusted).id, policy(None, "ec2:CreateRoute"))
    assert plan.rules() == rules


@pytest.mark.parametrize(("trusted", "rules"), [(A, {"undecided"}), (PLATFORM, set())])
def test_an_unknown_policy_is_a_finding_only_where_a_tenant_holds_it(plan, trusted, rules):
    plan.add("iam.RolePolicy", account=PLATFORM, role=add_viewer(plan, trusted).id, policy=UNKNOWN)
    assert plan.rules() == rules


def test_an_empty_block_is_no_inline_policy(plan):
    add_viewer(plan, inlinePolicies=[{}])
    assert plan.rules() == set()


@pytest.mark.parametrize(("kept", "rules"), [(["limit"], set()), ([], {"undecided"})])
def test_a_policy_that_one_resource_adds_and_another_removes_is_not_relied_on(plan, kept, rules):
    plan.add("iam.Role", name="job", assumeRolePolicy=FOR_LAMBDA)
    plan.add("iam.RolePolicy", name="limit", role="job", policy=READ_DATA)
    plan.add("iam.RolePoliciesExclusive", roleName="job", policyNames=kept)
    assert plan.rules() == rules


def test_a_second_role_of_one_name_hides_nothing(plan):
    plan.add("iam.Role", "open", name="job", assumeRolePolicy=policy(root(A), "sts:AssumeRole", None))
    plan.add("iam.Role", "closed", name="job", assumeRolePolicy=FOR_LAMBDA)
    assert plan.rules() == {"tenant-access", "undecided"}


@pytest.mark.parametrize(("account", "rules"), [(B, set()), (PLATFORM, {"undecided"})])
def test_a_policy_for_a_role_that_the_plan_does_not_make_is_in_doubt_only_in_a_shared_account(plan, account, rules):
    plan.add("iam.RolePolicy", account=account, role="made-elsewhere", policy=READ_DATA)
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("account", "status", "rules"),
    [(B, "Active", {"undecided"}), (B, "Inactive", set()), (MANAGEMENT, "Active", set())],
)
def test_a_plan_cannot_show_who_holds_an_access_key(plan, account, status, rules):
    plan.add("iam.AccessKey", account=account, user=plan.add("iam.User", account=account).id, status=status)
    assert plan.rules() == rules


@pytest.mark.parametrize(("account", "rules"), [(A, {"undecided", "data-transfer"}), (B, {"undecided"})])
def test_an_access_key_that_is_put_in_another_tenant_is_a_breach(plan, account, rules):
    key = plan.add("iam.AccessKey", user="sync")
    taker = plan.add("lambda.Function", account=account, environment={"variables": {"KEY": key["secret"]}})
    plan.resources[-1] = replace(taker, depends_on={"environment": [key.urn]})
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree_on_a_user(plan, cloud):
    client = cloud.client("iam")
    client.create_user(UserName="ann")
    client.create_group(GroupName="readers")
    client.put_group_policy(GroupName="readers", PolicyName="read", PolicyDocument=READ_DATA)
    client.add_user_to_group(GroupName="readers", UserName="ann")
    client.create_access_key(UserName="ann")
    client.create_login_profile(UserName="ann", Password="not a real one")
    user, group = plan.add("iam.User", name="ann"), plan.add("iam.Group", name="readers")
    plan.add("iam.GroupPolicy", name="read", group=group.id, policy=READ_DATA)
    plan.add("iam.UserGroupMembership", user=user.id, groups=[group.id])
    plan.add("iam.AccessKey", user=user.id)
    plan.add("iam.UserLoginProfile", user=user.id)
    for estate in (plan.estate(), cloud.read(iam.SERVICE)):
        ann = estate.access.identities[user["arn"]]
        assert ann.credentials == ["a console password", "an access key"]
        assert [(found.name, json_object(found.document, "policy")) for found in ann.policies] == [
            (f"the policy read of {group['arn']}", json.loads(READ_DATA))
        ]
