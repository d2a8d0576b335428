import pytest

from bulkhead.services import identity_center
from bulkhead.services.base.facts import Delegation
from support.planner import MANAGEMENT, PLATFORM, A, B, policy

ADMINISTRATOR = "arn:aws:iam::aws:policy/AdministratorAccess"
OWNER = "777777777777"


def add(plan, kind, label="it", **inputs):
    return plan.add(kind, label, account=MANAGEMENT, **inputs)


def assign(plan, group, *accounts):
    """Add a group that has a permission set of its own in these accounts, and return the group's ID."""
    group_id = add(plan, "identitystore.Group", group, displayName=group)["groupId"]
    given = {"permissionSetArn": add(plan, "ssoadmin.PermissionSet", group, name="Admin")["arn"]}
    add(plan, "ssoadmin.ManagedPolicyAttachment", group, **given, managedPolicyArn=ADMINISTRATOR)
    for account in accounts:
        add(plan, "ssoadmin.AccountAssignment", **given, principalType="GROUP", principalId=group_id, targetId=account)
    return group_id


def add_member(plan, *group_ids):
    user_id = add(plan, "identitystore.User", userName="ann")["userId"]
    for group_id in group_ids:
        add(plan, "identitystore.GroupMembership", groupId=group_id, memberId=user_id)


def subjects(plan):
    return [finding.subject for finding in plan.verify().findings]


@pytest.mark.parametrize(
    ("accounts", "owners"),
    [([B], []), ([PLATFORM, MANAGEMENT], []), ([A, B], ["a", "b"]), ([A, PLATFORM], ["a", "platform"])],
)
def test_a_group_that_works_in_a_tenant_may_work_for_no_other_owner(plan, accounts, owners):
    add_member(plan, assign(plan, "ops", *accounts))
    assert subjects(plan) == [f"the group ops -> {owner} sign in as Admin (AdministratorAccess)" for owner in owners]


@pytest.mark.parametrize(("second", "holders"), [(A, set()), (B, {"the user ann"})])
def test_a_user_is_judged_by_all_of_their_groups(plan, second, holders):
    add_member(plan, assign(plan, "one", A), assign(plan, "other", second))
    assert {subject.partition(" -> ")[0] for subject in subjects(plan)} == holders


def test_the_subject_changes_when_the_permission_set_gains_a_policy(plan):
    assign(plan, "ops", A, B)
    before, [given] = subjects(plan), (found for found in plan.resources if found.type == "ssoadmin.PermissionSet")
    add(plan, "ssoadmin.PermissionSetInlinePolicy", permissionSetArn=given["arn"], inlinePolicy=policy(None, "s3:*"))
    assert len(before) == len(subjects(plan)) == 2
    assert set(before).isdisjoint(subjects(plan))


def test_the_plan_and_the_cloud_agree(plan, cloud):
    organizations = cloud.client("organizations", OWNER)
    sso, store = cloud.client("sso-admin", OWNER), cloud.client("identitystore", OWNER)
    [instance] = sso.list_instances()["Instances"]
    in_store, which = {"IdentityStoreId": instance["IdentityStoreId"]}, {"InstanceArn": instance["InstanceArn"]}
    group_id = store.create_group(**in_store, DisplayName="ops")["GroupId"]
    user = store.create_user(**in_store, UserName="ann", DisplayName="Ann", Name={"GivenName": "A", "FamilyName": "N"})
    store.create_group_membership(**in_store, GroupId=group_id, MemberId={"UserId": user["UserId"]})
    which["PermissionSetArn"] = sso.create_permission_set(**which, Name="Admin")["PermissionSet"]["PermissionSetArn"]
    sso.attach_managed_policy_to_permission_set(**which, ManagedPolicyArn=ADMINISTRATOR)
    sso.create_account_assignment(
        **which, TargetId=A, TargetType="AWS_ACCOUNT", PrincipalType="GROUP", PrincipalId=group_id
    )
    add_member(plan, assign(plan, "ops", A))
    assert cloud.read(identity_center.SERVICE, account=OWNER).stated(Delegation) == []
    organizations.create_organization()
    deployed = cloud.read(identity_center.SERVICE, account=OWNER).stated(Delegation)
    assert [fact for _, fact in deployed] == [fact for _, fact in plan.estate().stated(Delegation)] != []
