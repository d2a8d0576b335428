"""What `can` fills in and knows beyond the policies: AWS's own keys, forms of principal, and wildcards."""

import itertools
import json
import random

import pytest

from bulkhead.errors import InputError
from bulkhead.estate.parse import parse
from bulkhead.isolation.iam import actions, reserved
from bulkhead.isolation.iam.callers import PossibleCaller
from bulkhead.isolation.iam.directory import PolicyDirectory
from bulkhead.isolation.iam.estate_query import ask
from bulkhead.isolation.iam.patterns import arn_like
from bulkhead.isolation.iam.request_file import question
from bulkhead.isolation.iam.search import AccessSearch, SearchSpace
from bulkhead.services.base.responses import Response, Responses
from support.permissions import Organization, outcome, refusal

ONE, OTHER = "111111111111", "222222222222"
USER, ROOT = f"arn:aws:iam::{ONE}:user/ci", f"arn:aws:iam::{ONE}:root"
ROLE, SESSION = f"arn:aws:iam::{ONE}:role/trainer", f"arn:aws:sts::{ONE}:assumed-role/trainer/job"
FEDERATED = f"arn:aws:sts::{ONE}:federated-user/guest"
SSO = f"arn:aws:sts::{ONE}:assumed-role/AWSReservedSSO_Admin_0a1b/ada"
CLOUDFRONT = "arn:aws:iam::cloudfront:user/CloudFront Origin Access Identity E2QWRUHEXAMPLE"
ROLE_ID, CANONICAL = "AROAEXAMPLE0000000001", "7a" * 32
OBJECT = ("s3:GetObject", "arn:aws:s3:::data/a")
QUEUE = ("sqs:SendMessage", f"arn:aws:sqs:eu-west-1:{ONE}:jobs")
ALIAS = ("kms:DeleteAlias", f"arn:aws:kms:eu-west-1:{ONE}:alias/mine")
YES, NO, DENIED, UNKNOWN = "allowed", "implicit_deny", "explicit_deny", "unknown"


def statement(effect="Allow", resource="*", **more):
    return {"Effect": effect, "Action": "*", "Resource": resource, **more}


def policy(*statements):
    return {"Version": "2012-10-17", "Statement": list(statements)}


ALL = policy(statement())


def verdict(principal, call=OBJECT, **more):
    return question({"principal": principal, "action": call[0], "resource": call[1], **more}).decide()


@pytest.mark.parametrize(
    ("principal", "call", "key", "value", "more"),
    [
        (ROOT, OBJECT, "aws:userid", ONE, {}),
        (FEDERATED, OBJECT, "aws:userid", f"{ONE}:guest", {"session_policy": ALL}),
        (SESSION, OBJECT, "aws:userid", "*:job", {}),
        (USER, OBJECT, "aws:userid", "AIDA*", {}),
        (USER, QUEUE, "aws:RequestedRegion", "eu-west-1", {}),
        (USER, ("iam:GetRole", ROLE), "aws:RequestedRegion", "us-east-1", {}),
        (USER, ("ec2:StopInstances", f"arn:aws:ec2:eu-west-1:{ONE}:instance/i-1"), "ec2:Region", "eu-west-1", {}),
        (USER, ALIAS, "kms:CallerAccount", ONE, {}),
        (USER, OBJECT, "s3:ResourceAccount", ONE, {}),
        (USER, OBJECT, "s3:TlsVersion", "1.?", {}),
        (USER, OBJECT, "aws:SecureTransport", "true", {}),
        (USER, OBJECT, "aws:CurrentTime", "2???-*", {}),
        (USER, OBJECT, "aws:ViaAWSService", "false", {}),
        (USER, ALIAS, "aws:ViaAWSService", "true", {"context": {"kms:ViaService": "s3.eu-west-1.amazonaws.com"}}),
        (USER, OBJECT, "aws:CalledViaLast", "b", {"context": {"aws:CalledVia": ["a", "b"]}}),
        (USER, OBJECT, "aws:ResourceOrgID", "o-1", {"context": {"aws:PrincipalOrgPaths": ["o-1/r-1/"]}}),
        (SSO, OBJECT, "aws:PrincipalArn", "arn:aws:iam::*:role/aws-reserved/*/AWSReservedSSO_Admin_*", {}),
    ],
)
def test_a_key_that_follows_from_the_request_is_filled_in(principal, call, key, value, more):
    def unless(wanted):
        denial = statement("Deny", Condition={"StringNotLike": {key: wanted}})
        return verdict(principal, call, identity_policies=[policy(statement(), denial)], **more).decision

    assert (unless(value), unless("something else")) == (YES, DENIED)


@pytest.mark.parametrize(
    ("principal", "operator", "key", "value", "more"),
    [
        (SESSION, "StringLike", "aws:userid", f"{ROLE_ID}:job", {}),
        (USER, "StringEquals", "aws:userid", "AIDAEXAMPLE", {}),
        (USER, "StringEquals", "aws:RequestedRegion", "eu-west-1", {}),
        (USER, "IpAddress", "aws:SourceIp", "203.0.113.9", {}),
        (USER, "StringEquals", "aws:SourceVpce", "vpce-1", {"endpoint_policies": [policy(statement(Principal="*"))]}),
        (USER, "StringEquals", "aws:PrincipalOrgID", "o-1", {"scps": [[ALL]]}),
        (USER, "StringLike", "aws:UserAgent", "aws-cli", {}),
        (SESSION, "Bool", "aws:MultiFactorAuthPresent", "true", {}),
        (SESSION, "DateLessThanEquals", "aws:TokenIssueTime", "2026-01-01T00:00:00Z", {}),
        ("sns.amazonaws.com", "ArnLike", "aws:SourceArn", f"arn:aws:sns:eu-west-1:{ONE}:alerts", {}),
        ("anonymous", "StringEquals", "s3:ResourceAccount", ONE, {}),
    ],
)
def test_a_key_that_aws_sets_and_we_cannot_know_makes_the_answer_unknown(principal, operator, key, value, more):
    granting = statement(Principal="*", Condition={operator: {key: value}})

    def decide(*statements, **context):
        return verdict(principal, resource_policy=policy(granting, *statements), context=context, **more)

    assert decide().decision == UNKNOWN
    assert key in decide().reason
    assert [decide(**{key: given}).decision for given in (value, None)] == [YES, NO]
    assert decide(statement(Principal="*")).decision == YES


@pytest.mark.parametrize(
    ("principal", "call", "key", "is_set"),
    [
        (SESSION, OBJECT, "aws:userid", True),
        (SESSION, OBJECT, "aws:TokenIssueTime", True),
        (USER, OBJECT, "aws:TokenIssueTime", False),
        (USER, OBJECT, "aws:SourceVpce", False),
        (USER, OBJECT, "kms:CallerAccount", False),
        (USER, QUEUE, "s3:ResourceAccount", False),
    ],
)
def test_null_knows_which_keys_are_set(principal, call, key, is_set):
    present = policy(statement(Condition={"Null": {key: "false"}}))
    assert verdict(principal, call, identity_policies=[present]).decision == (YES if is_set else NO)


EC2 = f"arn:aws:ec2:eu-west-1:{ONE}:"
ZONE = ("route53:ChangeResourceRecordSets", "arn:aws:route53:::hostedzone/Z1")


@pytest.mark.parametrize(
    ("call", "key", "decision"),
    [
        (("ec2:RunInstances", f"{EC2}instance/*"), "ec2:InstanceType", UNKNOWN),
        (("ec2:CreateVolume", f"{EC2}volume/*"), "ec2:VolumeType", UNKNOWN),
        (("ec2:DeleteSecurityGroup", f"{EC2}security-group/sg-1"), "ec2:Vpc", UNKNOWN),
        (("rds:DeleteDBInstance", f"arn:aws:rds:eu-west-1:{ONE}:db:a"), "rds:DatabaseEngine", UNKNOWN),
        (("sns:Subscribe", f"arn:aws:sns:eu-west-1:{ONE}:alerts"), "sns:Protocol", UNKNOWN),
        (("kms:CreateKey", "*"), "kms:KeySpec", UNKNOWN),
        (ZONE, "route53:ChangeResourceRecordSetsRecordTypes", UNKNOWN),
        (("iam:TagRole", ROLE), "aws:TagKeys", UNKNOWN),
        (("iam:TagRole", ROLE), "aws:RequestTag/team", UNKNOWN),
        # The ARN gives these, unless it stands for many resources.
        (("ec2:StopInstances", f"{EC2}instance/wanted"), "ec2:InstanceID", YES),
        (("ec2:StopInstances", f"{EC2}instance/other"), "ec2:InstanceID", NO),
        (("ec2:StopInstances", f"{EC2}instance/*"), "ec2:InstanceID", UNKNOWN),
        (("ec2:DeleteNetworkAcl", f"{EC2}network-acl/wanted"), "ec2:NetworkAclID", YES),
        # These are of another type of resource, or of an optional parameter.
        (("ec2:RunInstances", f"{EC2}subnet/subnet-1"), "ec2:InstanceType", NO),
        (("iam:CreateRole", ROLE), "aws:TagKeys", NO),
        (("iam:CreateRole", ROLE), "iam:PermissionsBoundary", NO),
        (("s3:PutObject", OBJECT[1]), "s3:x-amz-acl", NO),
        (("s3:ListBucket", "arn:aws:s3:::data"), "s3:prefix", NO),
        (("ssm:PutParameter", f"arn:aws:ssm:eu-west-1:{ONE}:parameter/a"), "ssm:Overwrite", NO),
        (("kms:CreateKey", "*"), "kms:ViaService", NO),
    ],
)
def test_a_services_key_is_absent_only_if_a_call_can_do_without_it(call, key, decision):
    granting = [policy(statement(Condition={"StringEquals": {key: "wanted"}}))]
    assert verdict(USER, call, identity_policies=granting).decision == decision
    given = [verdict(USER, call, identity_policies=granting, context={key: value}) for value in ("wanted", None)]
    assert [member.decision for member in given] == [YES, NO]


@pytest.mark.parametrize(
    ("principal", "key", "decision"),
    [
        ("cognito-identity.amazonaws.com", "cognito-identity.amazonaws.com:amr", UNKNOWN),
        ("accounts.google.com", "cognito-identity.amazonaws.com:amr", NO),
        ("cloudtrail.amazonaws.com", "aws:SourceOrgID", UNKNOWN),
        (USER, "aws:SourceOrgID", NO),
    ],
)
def test_a_provider_or_a_service_may_send_more_keys(principal, key, decision):
    granting = policy(statement(Principal="*", Condition={"ForAnyValue:StringEquals": {key: "wanted"}}))
    assert verdict(principal, resource_policy=granting).decision == decision


def test_a_variable_with_an_unknown_value_matters_only_where_it_could_match():
    homes = [policy(statement(resource="arn:aws:s3:::data/home/${aws:userid}/*"))]
    names = ("home/AIDAEXAMPLE/a", "home/ci/a", "other")
    decisions = [verdict(USER, (OBJECT[0], f"arn:aws:s3:::data/{name}"), identity_policies=homes) for name in names]
    assert [decision.decision for decision in decisions] == [UNKNOWN, NO, NO]


def test_a_policy_that_spells_a_role_out_tells_its_path():
    by_arn = statement(Condition={"ArnEquals": {"aws:PrincipalArn": f"arn:aws:iam::{ONE}:role/team/trainer"}})
    sessions = (SESSION, SESSION.replace("trainer", "other"))
    assert [verdict(session, identity_policies=[policy(by_arn)]).decision for session in sessions] == [YES, NO]


@pytest.mark.parametrize(
    ("principal", "named", "decision"),
    [
        (CLOUDFRONT, {"AWS": CLOUDFRONT}, YES),
        (CLOUDFRONT, {"AWS": CLOUDFRONT.replace(" ", "_")}, YES),
        (CLOUDFRONT, {"AWS": f"{CLOUDFRONT}2"}, NO),
        (CLOUDFRONT, {"Service": "cloudfront.amazonaws.com"}, NO),
        (CLOUDFRONT, {"CanonicalUser": CANONICAL}, UNKNOWN),
        (CANONICAL, {"CanonicalUser": CANONICAL}, YES),
        (CANONICAL, {"CanonicalUser": "8b" * 32}, NO),
        (CANONICAL, {"AWS": ONE}, UNKNOWN),
        (USER, {"CanonicalUser": CANONICAL}, UNKNOWN),
        ("anonymous", {"CanonicalUser": CANONICAL}, NO),
        (ONE, {"AWS": ROOT}, YES),
        (ROLE, {"AWS": SESSION}, UNKNOWN),
        (FEDERATED, {"AWS": USER}, UNKNOWN),
        (SESSION, {"AWS": ROLE_ID}, NO),
        ("issuer.example", {"Federated": f"arn:aws:iam::{ONE}:oidc-provider/issuer.example"}, YES),
    ],
)
def test_each_form_of_principal(principal, named, decision):
    across = {"resource_account": OTHER, "identity_policies": [ALL], "session_policy": ALL}
    assert verdict(principal, resource_policy=policy(statement(Principal=named)), **across).decision == decision


@pytest.mark.parametrize(("principal", "user_id"), [(SESSION, f"{ROLE_ID}:job"), (USER, "AIDAEXAMPLE")])
def test_a_unique_id_names_its_holder(principal, user_id):
    named = policy(statement(Principal={"AWS": user_id.partition(":")[0]}))
    assert verdict(principal, resource_policy=named, context={"aws:userid": user_id}).decision == YES


LINKED = f"arn:aws:iam::{ONE}:role/aws-service-role/eks.amazonaws.com/AWSServiceRoleForAmazonEKS"
RESERVED = f"arn:aws:iam::{ONE}:role/aws-reserved/sso.amazonaws.com/AWSReservedSSO_Admin_0a1b"


@pytest.mark.parametrize(
    ("resource", "refused", "allowed"),
    [
        ("arn:aws:iam::aws:policy/ReadOnlyAccess", "iam:CreatePolicyVersion", "iam:GetPolicyVersion"),
        ("arn:aws-cn:iam::aws:policy/service-role/*", "iam:deletepolicy", "iam:GetPolicy"),
        (LINKED, "iam:AttachRolePolicy", "iam:UpdateRoleDescription"),
        (LINKED, "iam:DeleteRole", "iam:DeleteServiceLinkedRole"),
        (RESERVED, "iam:UpdateAssumeRolePolicy", "iam:GetRole"),
        (f"arn:aws:kms:eu-west-1:{ONE}:alias/aws/s3", "kms:UpdateAlias", "kms:DescribeKey"),
        ("arn:aws:ssm:eu-west-1::document/AWS-RunShellScript", "ssm:DeleteDocument", "ssm:SendCommand"),
        ("arn:aws:ssm:eu-west-1::parameter/aws/service/ami", "ssm:PutParameter", "ssm:GetParameter"),
        (f"arn:aws:rds:eu-west-1:{ONE}:pg:default.postgres16", "rds:ModifyDBParameterGroup", "rds:ModifyDBInstance"),
        (f"arn:aws:rds:eu-west-1:{ONE}:og:default:mysql-8-0", "rds:DeleteOptionGroup", "rds:CopyOptionGroup"),
        (f"arn:aws:events:eu-west-1:{ONE}:event-bus/default", "events:DeleteEventBus", "events:PutEvents"),
    ],
)
def test_what_aws_manages_cannot_be_changed_even_by_root(resource, refused, allowed):
    assert [verdict(ROOT, (action, resource)).decision for action in (refused, allowed)] == [DENIED, YES]
    assert all(map(actions.is_known, reserved._BY_ACTION))


def test_the_sandbox_refuses_to_change_a_service_linked_role(empty_sandbox):
    organization = Organization(empty_sandbox)
    iam = organization.admin(organization.red, "iam")
    linked = iam.create_service_linked_role(AWSServiceName="autoscaling.amazonaws.com")["Role"]["RoleName"]
    granting = {"PolicyName": "all", "PolicyDocument": json.dumps(ALL)}
    assert "only its service can change" in refusal(iam.put_role_policy, RoleName=linked, **granting)
    assert outcome(iam.put_role_policy, RoleName=organization.role(organization.red).name, **granting) == "ok"
    assert outcome(iam.delete_service_linked_role, RoleName=linked) == "ok"


def test_the_checker_finds_no_way_to_change_a_service_linked_role(directory):
    def found(arn, *calls):
        first = AccessSearch(directory).first(PossibleCaller(ONE), SearchSpace(arn, calls, account=ONE))
        return first and first.request.action

    assert found(LINKED, "iam:PutRolePolicy") is None
    assert found(LINKED, "iam:PutRolePolicy", "iam:PassRole") == "iam:PassRole"
    assert found(f"{ROLE}-2", "iam:PutRolePolicy") == "iam:PutRolePolicy"


DATA = "arn:aws:s3:::data"
MOST_OF_RED = [policy(statement(resource=f"{DATA}/red/*"), statement("Deny", f"{DATA}/red/keys/*"))]


@pytest.mark.parametrize(
    ("call", "decision", "resources"),
    [
        (("s3:GetObject", f"{DATA}/*"), YES, [f"{DATA}/red/* except {DATA}/red/keys/*"]),
        (("s3:GetObject", "*"), YES, [f"{DATA}/red/* except {DATA}/red/keys/*"]),
        (("s3:GetObject", f"{DATA}/r?d/a"), YES, [f"{DATA}/red/*"]),
        (("s3:GetObject", f"{DATA}/red/a*"), YES, [f"{DATA}/red/a*"]),
        (("s3:GetObject", f"{DATA}/red/*"), YES, [f"{DATA}/red/* except {DATA}/red/keys/*"]),
        (("s3:GetObject", f"{DATA}/red/keys/*"), DENIED, []),
        (("s3:GetObject", f"{DATA}/blue/*"), NO, []),
        (("s3:ListBucket", "*"), NO, []),
        (("s3:ListAllMyBuckets", "*"), NO, []),
    ],
)
def test_a_wildcard_is_allowed_for_the_resources_that_are(call, decision, resources):
    found = verdict(USER, call, identity_policies=MOST_OF_RED)
    assert (found.decision, list(map(str, found.resources))) == (decision, resources)
    assert all(part in found.reason for part in resources)


def test_a_wildcard_in_the_region_or_the_account():
    at_home = policy(statement(Condition={"StringEquals": {"aws:RequestedRegion": "eu-west-1"}}))
    [found] = verdict(USER, (QUEUE[0], "arn:aws:sqs:*:*:jobs"), identity_policies=[at_home]).resources
    assert (found.matching, found.example) == (("arn:*:*:eu-west-1:*:*", f"arn:*:*:*:{ONE}:*"), QUEUE[1])


def test_what_a_wildcard_is_said_to_be_allowed_for_is_what_trying_each_name_finds():
    names = [f"{DATA}/{''.join(name)}" for size in (1, 2, 3, 4) for name in itertools.product("abc", repeat=size)]
    patterns = [f"{DATA}/{pattern}" for pattern in ("*", "a*", "*b", "a?", "ab*", "b", "*a*")]
    for seed in range(25):
        dice = random.Random(seed)
        asked, *named = dice.choice(patterns[:5]), *dice.sample(patterns, 4)
        policies = {
            "identity_policies": [policy(statement(resource=named[:2]), statement("Deny", named[2]))],
            "permissions_boundaries": [policy(statement(resource=named[3]))],
        }
        described = verdict(USER, ("s3:GetObject", asked), **policies).resources
        for name in (name for name in names if arn_like(asked, name)):
            is_described = any(
                all(arn_like(pattern, name) for pattern in part.matching)
                and not any(arn_like(pattern, name) for pattern in part.excepting)
                for part in described
            )
            assert is_described == (verdict(USER, ("s3:GetObject", name), **policies).decision == YES), (seed, name)


@pytest.mark.parametrize(
    ("action", "meant"),
    [("s3:GetObjects", "s3:GetObject"), ("s3:HeadObject", "s3:GetObject"), ("secretmanager:GetSecretValue", "secrets")],
)
def test_an_action_that_does_not_exist_is_an_error_and_not_a_denial(directory, action, meant):
    with pytest.raises(ValueError, match=f"no action '{action}'; did you mean '{meant}"):
        verdict(USER, (action, "*"))
    with pytest.raises(InputError, match="did you mean"):
        ask(directory, {}, ROLE, action, "*", {})


@pytest.fixture(scope="module")
def directory():
    """The estate, in an organisation that has no SCPs."""
    organization = {"Organization": {"Id": "o-one", "MasterAccountId": ""}, "Root": {"PolicyTypes": []}}
    tree = organization | {"Accounts": [{"Id": ONE, "Name": "one"}], "Parents": {}, "Policies": []}
    return PolicyDirectory(parse(Responses([*responses(), Response("OrganizationTree", [tree], ONE, "", "")])))


def test_what_an_unread_scp_could_deny_is_unknown():
    unread = PolicyDirectory(parse(Responses(responses())))
    decisions = [
        ask(unread, {}, ROLE, "s3:GetObject", arn, {})[1].decision for arn in (f"{DATA}/a", "arn:aws:s3:::closed/a")
    ]
    assert decisions == [UNKNOWN, NO]


def responses():
    """One role that may do anything, but only read the bucket `data`. It is named by its ID on the bucket `shared`."""
    own = policy(statement(NotResource="arn:aws:s3:::*"), statement(resource=f"{DATA}/*"))
    del own["Statement"][0]["Resource"]
    role = {"Arn": ROLE, "RoleName": "trainer", "RoleId": ROLE_ID, "AssumeRolePolicyDocument": policy()}
    role["RolePolicyList"] = [{"PolicyName": "own", "PolicyDocument": own}]
    shared = policy(
        statement(
            resource="arn:aws:s3:::shared/job/*", Principal="*", Condition={"StringLike": {"aws:userid": "*:job"}}
        ),
        statement(resource="arn:aws:s3:::shared/site/*", Principal={"CanonicalUser": CANONICAL}),
    )
    buckets = [
        {"Name": name, "Grants": [], "Owner": {"ID": "9c" * 32}, "Policy": its}
        for name, its in (("data", None), ("closed", None), ("shared", shared))
    ]
    return [Response("RoleDetailList", [role], ONE, "", ""), Response("Buckets", buckets, ONE, "", "")]


@pytest.mark.parametrize(
    ("who", "action", "resource", "decision"),
    [
        (SESSION, "s3:GetObject", "arn:aws:s3:::shared/job/a", YES),
        (f"{ROLE_ID}:job", "s3:GetObject", "arn:aws:s3:::shared/job/a", YES),
        (f"{SESSION}2", "s3:GetObject", "arn:aws:s3:::shared/job/a", NO),
        (ROLE, "s3:GetObject", "arn:aws:s3:::shared/job/a", UNKNOWN),
        (CANONICAL, "s3:GetObject", "arn:aws:s3:::shared/site/a", YES),
        (CLOUDFRONT, "s3:GetObject", "arn:aws:s3:::shared/site/a", UNKNOWN),
        (ROLE, "s3:GetObject", "arn:aws:s3:::shared/site/a", NO),
        (FEDERATED, "s3:GetObject", f"{DATA}/a", UNKNOWN),
        (ROLE, "s3:GetObject", "arn:aws:s3:::cl*", NO),
        (ROLE, "s3:GetObject", "arn:aws:s3:::absent*", UNKNOWN),
        (ROLE, "iam:DeleteRole", LINKED, DENIED),
        (ROLE, "iam:CreateServiceLinkedRole", LINKED, YES),
        (ROLE, "lambda:InvokeFunction", f"arn:aws:lambda:eu-west-1:{ONE}:function:train", UNKNOWN),
        (ROLE, "kinesis:PutRecord", f"arn:aws:kinesis:eu-west-1:{ONE}:stream/events", UNKNOWN),
        (ROLE, "lambda:CreateFunction", f"arn:aws:lambda:eu-west-1:{ONE}:function:train", YES),
        (ROLE, "ec2:StopInstances", f"arn:aws:ec2:eu-west-1:{ONE}:instance/i-1", YES),
        (ROLE, "ec2:StopInstances", "*", YES),
    ],
)
def test_in_an_estate(directory, who, action, resource, decision):
    assert ask(directory, {}, who, action, resource, {})[1].decision == decision


def test_in_an_estate_a_wildcard_covers_each_resource_under_its_own_policy(directory):
    _, found = ask(directory, {}, SESSION, "s3:GetObject", "arn:aws:s3:::*", {})
    assert list(map(str, found.resources)) == [f"{DATA}/*", "arn:aws:s3:::shared/job/*"]
