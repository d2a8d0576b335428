"""Identity providers, AWS's own services and its managed policies. Each refusal has its harmless twin."""

from dataclasses import replace
from datetime import date

import pytest

from bulkhead.isolation.verify import verify
from support.planner import MANAGEMENT, PLATFORM, A, B, Planner, ownership, policy, root

GITHUB, COGNITO = "token.actions.githubusercontent.com", "cognito-identity.amazonaws.com"
BUCKET, POOL = "arn:aws:s3:::logs", "us-east-1:11111111-2222-3333-4444-555555555555"
OUTSIDE, DEPUTY = {"outside-access"}, {"confused-deputy"}
ELB_LOGS = {"Service": "logdelivery.elasticloadbalancing.amazonaws.com"}
FLOW_LOGS = {"Service": "delivery.logs.amazonaws.com"}


def trusting(provider, action="sts:AssumeRoleWithWebIdentity", own=(), **condition):
    plan = Planner()
    plan.add("iam.Role", name="ci", assumeRolePolicy=policy({"Federated": provider}, action, None, **condition))
    report = verify(plan.estate(), replace(ownership(), identity_providers=own), date.today())
    return {finding.rule for finding in report.findings}


@pytest.mark.parametrize(
    ("issuer", "claims", "rules"),
    [
        (GITHUB, {"sub": "repo:acme/trainer:*"}, set()),
        (GITHUB, {"sub": "repo:acme@1/trainer@2:ref:refs/heads/main"}, set()),
        (GITHUB, {"sub": "repo:acme/*", "repository_id": "2"}, set()),
        (GITHUB, {"sub": "repo:acme/*"}, OUTSIDE),
        (GITHUB, {"sub": "repo:acme/trainer*"}, OUTSIDE),
        (GITHUB, {"sub": "repo:*", "ref": "refs/heads/main"}, OUTSIDE),
        (GITHUB, {"aud": "sts.amazonaws.com"}, OUTSIDE),
        ("gitlab.com", {"sub": "project_path:acme/ml/trainer:ref_type:branch:ref:*"}, set()),
        ("gitlab.com", {"sub": "project_path:acme/ml/*"}, OUTSIDE),
        ("app.terraform.io", {"sub": "organization:acme:project:*"}, set()),
        ("app.terraform.io", {"sub": "organization:*"}, OUTSIDE),
    ],
)
def test_a_public_issuer_must_be_held_to_one_holder(issuer, claims, rules):
    tests = {f"{issuer}:{claim}": value for claim, value in claims.items()}
    assert trusting(f"arn:aws:iam::{B}:oidc-provider/{issuer}", own=[issuer], StringLike=tests) == rules


@pytest.mark.parametrize(
    ("provider", "name", "condition", "rules"),
    [
        (f"arn:aws:iam::{B}:saml-provider/okta", "okta", {}, {"undecided"}),
        (f"arn:aws:iam::{B}:oidc-provider/login.acme.example", "login.acme.example", {}, OUTSIDE),
        (COGNITO, POOL, {"StringEquals": {f"{COGNITO}:aud": POOL}}, {"undecided"}),
    ],
)
def test_a_provider_is_trusted_once_it_is_named_as_ones_own(provider, name, condition, rules):
    actions = ["sts:AssumeRoleWithSAML", "sts:AssumeRoleWithWebIdentity"]
    assert [trusting(provider, actions, own, **condition) for own in ([], ["other"], [name])] == [rules, rules, set()]


def test_the_guests_of_a_pool_elsewhere_are_anyone():
    guests = {"StringEquals": {f"{COGNITO}:aud": POOL}, "ForAnyValue:StringLike": {f"{COGNITO}:amr": "unauthenticated"}}
    assert trusting(COGNITO, own=[POOL], **guests) == trusting(COGNITO) == OUTSIDE


@pytest.mark.parametrize(("account", "rules"), [(B, set()), (A, {"tenant-access"})])
def test_the_users_of_a_pool_are_its_owners(account, rules):
    plan = Planner()
    pool = {
        "StringEquals": {f"{COGNITO}:aud": plan.add("cognito.IdentityPool", account=account, identityPoolName="app").id}
    }
    trust = policy({"Federated": COGNITO}, "sts:AssumeRoleWithWebIdentity", None, **pool)
    plan.add("iam.Role", name="app", assumeRolePolicy=trust)
    assert plan.rules() == rules


@pytest.mark.parametrize(("service", "rules"), [("secretsmanager", set()), ("s3", DEPUTY)])
def test_only_a_service_that_works_across_accounts_needs_a_source(service, rules):
    plan = Planner()
    function = plan.add("lambda.Function", name="rotate", role=f"arn:aws:iam::{B}:role/rotate")
    who = f"{service}.amazonaws.com"
    plan.add("lambda.Permission", function=function["name"], action="lambda:InvokeFunction", principal=who)
    assert plan.rules() == rules


@pytest.mark.parametrize(("service", "rules"), [("cloudwatch", set()), ("logs.us-east-1", DEPUTY)])
def test_a_key_may_serve_the_services_that_only_encrypt_messages(service, rules):
    plan = Planner()
    plan.add("kms.Key", policy=policy({"Service": f"{service}.amazonaws.com"}, ["kms:Decrypt", "kms:GenerateDataKey*"]))
    assert plan.rules() == rules


def writing(who, path, account=B, action="s3:PutObject", **condition):
    plan = Planner()
    plan.add("s3.Bucket", account=account, bucket="logs")
    document = policy(who, action, [BUCKET, f"{BUCKET}/{path}"], **condition)
    plan.add("s3.BucketPolicy", account=account, bucket="logs", policy=document)
    return plan.rules()


@pytest.mark.parametrize("who", [ELB_LOGS, FLOW_LOGS, root("127311923021")])
def test_log_delivery_is_held_by_the_account_in_its_path(who):
    assert writing(who, f"prefix/AWSLogs/{B}/*", action=["s3:PutObject", "s3:GetBucketAcl"]) == set()
    assert writing(who, f"AWSLogs/{A}/*") == writing(who, "AWSLogs/*") == DEPUTY


def test_a_trail_can_be_given_any_prefix():
    trail = {"Service": "cloudtrail.amazonaws.com"}
    assert writing(trail, f"AWSLogs/{B}/*") == DEPUTY
    assert writing(trail, "*", ArnLike={"aws:SourceArn": f"arn:aws:cloudtrail:*:{MANAGEMENT}:trail/*"}) == set()


def test_the_organisation_may_deliver_logs_only_to_a_shared_account():
    members = {"StringEquals": {"aws:SourceOrgID": "o-a1b2c3d4e5"}}
    assert (writing(FLOW_LOGS, "*", PLATFORM, **members), writing(FLOW_LOGS, "*", **members)) == (set(), DEPUTY)
    assert writing(FLOW_LOGS, "*", PLATFORM) == writing(FLOW_LOGS, "*", PLATFORM, "s3:*", **members) == DEPUTY


@pytest.mark.parametrize(
    ("source", "rules"), [("arn:aws:s3:*:*:logs", set()), (BUCKET, set()), ("arn:aws:s3:::not-yet-taken", DEPUTY)]
)
def test_a_source_bucket_must_be_ones_own(source, rules):
    assert writing({"Service": "s3.amazonaws.com"}, "*", ArnLike={"aws:SourceArn": source}) == rules


@pytest.mark.parametrize(("account", "rules"), [(B, set()), (A, {"tenant-access"})])
def test_a_bucket_may_leave_the_decision_to_its_own_access_points(account, rules):
    assert writing("*", "*", StringEquals={"s3:DataAccessPointAccount": account}) == rules
    assert writing("*", "*", ArnLike={"s3:DataAccessPointArn": f"arn:aws:s3:*:{account}:accesspoint/*"}) == rules


@pytest.mark.parametrize(
    ("own_resource", "named", "rules"),
    [
        (f"{BUCKET}/a/*", root(PLATFORM), {"platform-access"}),
        (f"{BUCKET}-not-in-the-plan/*", root(PLATFORM), {"platform-access"}),
        ("arn:aws:s3:::lo*", root(PLATFORM), {"platform-access"}),
        (f"arn:aws:sqs:us-east-1:{PLATFORM}:jobs", root(PLATFORM), set()),
        (f"arn:aws:sqs:us-east-1:{PLATFORM}:jobs", {"AWS": f"arn:aws:iam::{PLATFORM}:role/help"}, {"platform-access"}),
        (f"arn:aws:sqs:us-east-1:{PLATFORM}:jobs", {"AWS": f"arn:aws:iam::{PLATFORM}:role/other"}, set()),
    ],
)
def test_a_shared_role_reaches_what_its_policy_covers_and_what_names_it(own_resource, named, rules):
    plan = Planner()
    plan.add("iam.Role", account=PLATFORM, name="help", assumeRolePolicy=policy(root(A), "sts:AssumeRole", None))
    plan.add("iam.RolePolicy", account=PLATFORM, role="help", policy=policy(None, "s3:GetObject", own_resource))
    plan.add("s3.Bucket", account=PLATFORM, bucket="logs", policy=policy(named, "s3:GetObject", f"{BUCKET}/*"))
    assert plan.rules() == rules


def test_each_tenant_that_can_administer_a_shared_account_gets_all_that_it_can_reach():
    plan, both = Planner(), {"AWS": [A, B]}
    plan.add("iam.Role", "admin", account=PLATFORM, name="admin", assumeRolePolicy=policy(both, "sts:AssumeRole", None))
    plan.add("iam.RolePolicy", account=PLATFORM, role="admin", policy=policy(None, "iam:*"))
    deployer = {"AWS": f"arn:aws:iam::{PLATFORM}:role/deployer"}
    for account in (A, B):
        plan.add("iam.Role", account=account, name="deploy", assumeRolePolicy=policy(deployer, "sts:AssumeRole", None))
    crossing = {(found.source, found.target) for found in plan.verify().findings if found.rule == "tenant-access"}
    assert crossing == {("a", "b"), ("b", "a")}


@pytest.mark.parametrize(
    ("name", "rules"),
    [("AWSDenyAll", set()), ("service-role/AWSLambdaRole", {"platform-access"}), ("NotYetWritten", {"undecided"})],
)
def test_a_policy_that_aws_manages_is_evaluated(name, rules):
    plan = Planner()
    plan.add("iam.Role", account=PLATFORM, name="help", assumeRolePolicy=policy(root(A), "sts:AssumeRole", None))
    plan.add("iam.RolePolicyAttachment", account=PLATFORM, role="help", policyArn=f"arn:aws:iam::aws:policy/{name}")
    assert plan.rules() == rules
