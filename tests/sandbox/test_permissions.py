"""The sandbox refuses as AWS does. Each refusal has its twin that works."""

import http.client
import time
from urllib.parse import urlsplit

import botocore
import pytest
from botocore.auth import S3SigV4Auth, S3SigV4QueryAuth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from bulkhead.isolation.iam import actions
from bulkhead.sandbox import clients, control
from bulkhead.sandbox.cloud.sessions import SessionClaims, Sessions
from support.changes import allow, deny, document
from support.commands import client, client_with
from support.permissions import EVERYTHING, Organization, outcome, refusal

ONCE = {"retries": {"total_max_attempts": 1}}
XML = ("AccessDenied", "InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken")
JSON = ("AccessDeniedException", "UnrecognizedClientException", "InvalidSignatureException", "ExpiredTokenException")
# A call, and its codes for no permission, an unknown key, a wrong secret and an expired session.
PROTOCOLS = {
    "ec2 describe_key_pairs": ("UnauthorizedOperation", "AuthFailure", "AuthFailure", "RequestExpired"),
    "s3 list_buckets": ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"),
    "iam list_roles": XML,
    "route53 list_hosted_zones": XML,
    "cloudtrail describe_trails": JSON,
    "ecr describe_repositories": JSON,
    "eks list_clusters": JSON,
    "kms list_keys": JSON,
    "secretsmanager list_secrets": JSON,
}


@pytest.fixture(scope="module")
def org(empty_sandbox):
    return Organization(empty_sandbox)


def assume(sts, role, **more):
    return sts.assume_role(RoleArn=role.arn, RoleSessionName="test", **more)["Credentials"]


@pytest.mark.parametrize("call", PROTOCOLS)
def test_each_protocol_refuses_with_its_own_codes(org, call):
    service, operation = call.split()
    role = org.role(org.red)
    key, secret, token = (role.credentials[field] for field in ("AccessKeyId", "SecretAccessKey", "Token"))
    role_id = org.admin(org.red, "iam").get_role(RoleName=role.name)["Role"]["RoleId"]
    old = Sessions(org.record.token).issue(
        SessionClaims(org.red, role.arn, role_id, "old", int(time.time()) - 901, 900)
    )

    def tried(*keys):
        return outcome(getattr(client_with(org.endpoint, keys, service, **ONCE), operation))

    denied = tried(key, secret, token)
    role.permit(allow(f"{service}:*"))
    unknown, forged = tried("AKIANOBODYSKEY000000", secret, None), tried(key, "wrong", token)
    assert (denied, unknown, forged, tried(*old.values())) == PROTOCOLS[call]
    assert tried(key, secret, token) == "ok"


def test_a_session_ends_with_its_role_and_is_bound_to_its_token(org):
    role, other = org.role(org.red), org.role(org.red)
    assert role.aws("sts").get_caller_identity()["Arn"].startswith(f"arn:aws:sts::{org.red}:assumed-role/{role.name}/")
    swapped = org.holding(role.credentials | {"SessionToken": other.credentials["Token"]}, "sts")
    assert outcome(swapped.get_caller_identity) == "InvalidClientTokenId"
    iam = org.admin(org.red, "iam")
    iam.delete_role(RoleName=role.name)
    iam.create_role(RoleName=role.name, AssumeRolePolicyDocument=document(allow("sts:AssumeRole", None, "*")))
    assert outcome(role.aws("sts").get_caller_identity) == "InvalidClientTokenId"


def test_a_user_has_its_groups_policies_within_its_boundary_while_its_key_is_active(org):
    iam = org.admin(org.red, "iam")
    iam.create_user(UserName="ann", PermissionsBoundary=org.policy(org.red, allow("iam:ListUsers")))
    key = iam.create_access_key(UserName="ann")["AccessKey"]
    ann = org.holding(key, "iam")
    assert outcome(ann.list_users) == "AccessDenied"
    iam.create_group(GroupName="all")
    iam.attach_group_policy(GroupName="all", PolicyArn="arn:aws:iam::aws:policy/AdministratorAccess")
    iam.add_user_to_group(GroupName="all", UserName="ann")
    assert outcome(ann.list_users) == "ok"
    assert "no permissions boundary allows" in refusal(ann.list_groups)
    assert iam.get_account_authorization_details()["UserDetailList"][0]["PermissionsBoundary"]
    iam.delete_user_permissions_boundary(UserName="ann")
    assert outcome(org.holding(org.holding(key, "sts").get_session_token()["Credentials"], "iam").list_groups) == "ok"
    iam.update_access_key(UserName="ann", AccessKeyId=key["AccessKeyId"], Status="Inactive")
    assert outcome(ann.list_users) == "InvalidClientTokenId"


def test_a_role_is_assumed_only_as_both_sides_allow_and_with_its_external_id(org):
    caller, stranger = org.role(org.red), org.role(org.red, EVERYTHING)
    trust = allow("sts:AssumeRole", None, {"AWS": caller.arn}, StringEquals={"sts:ExternalId": "right"})
    role, sts = org.role(org.blue, trust=trust), caller.aws("sts")
    assert outcome(assume, sts=sts, role=role, ExternalId="right") == "AccessDenied"
    caller.permit(allow("sts:*", role.arn))
    assert org.holding(assume(sts, role, ExternalId="right"), "sts").get_caller_identity()["Account"] == org.blue
    for more in ({}, {"ExternalId": "wrong"}, {"ExternalId": "right", "Tags": [{"Key": "a", "Value": "b"}]}):
        assert outcome(assume, sts=sts, role=role, **more) == "AccessDenied"
    assert outcome(assume, sts=sts, role=role, ExternalId="right", DurationSeconds=7200) == "ValidationError"
    assert outcome(assume, sts=stranger.aws("sts"), role=role, ExternalId="right") == "AccessDenied"
    assert outcome(stranger.aws("sts").assume_role, RoleArn=f"{role.arn}x", RoleSessionName="test") == "AccessDenied"
    web = {"RoleArn": role.arn, "RoleSessionName": "test", "WebIdentityToken": "made-up"}
    assert outcome(sts.assume_role_with_web_identity, **web) == "InvalidIdentityToken"


def test_a_session_policy_narrows_a_session(org):
    role, sts = org.role(org.red, EVERYTHING), org.admin(org.red, "sts")
    only = allow("iam:ListRoles")
    for limit in ({"Policy": document(only)}, {"PolicyArns": [{"arn": org.policy(org.red, only)}]}):
        iam = org.holding(assume(sts, role, **limit), "iam")
        assert outcome(iam.list_roles) == "ok"
        assert "no session policy allows" in refusal(iam.list_users)
    assert outcome(assume, sts=sts, role=role, Policy="{}") == "MalformedPolicyDocument"


def test_an_scp_binds_a_members_administrator_and_not_the_management_account(org):
    organizations = org.admin(org.management, "organizations")
    content = document(deny("kms:ListAliases", StringEquals={"aws:RequestedRegion": "us-east-1"}))
    made = organizations.create_policy(Name="none", Description="", Type="SERVICE_CONTROL_POLICY", Content=content)
    for account in (org.red, org.management):
        organizations.attach_policy(PolicyId=made["Policy"]["PolicySummary"]["Id"], TargetId=account)
    assert "explicit deny in a service control policy (none)" in refusal(org.admin(org.red, "kms").list_aliases)
    assert outcome(client(org.endpoint, org.red, "kms", region_name="eu-west-1").list_aliases) == "ok"
    assert [outcome(org.admin(account, "kms").list_aliases) for account in (org.blue, org.management)] == ["ok", "ok"]
    assert outcome(client(org.endpoint, org.red, "kms", org.record.token).list_aliases) == "ok"
    assert outcome(client(org.endpoint, org.red, "kms", "not the token").list_aliases) == "AccessDeniedException"


def test_iam_checks_the_boundary_that_is_asked_for_and_the_passing_of_a_role(org):
    boundary = org.policy(org.red, allow("s3:*"))
    bounded = allow("iam:CreateRole", ArnEquals={"iam:PermissionsBoundary": boundary})
    role = org.role(org.red, bounded, allow("iam:*InstanceProfile"))
    iam, trust = role.aws("iam"), document(allow("sts:AssumeRole", None, {"Service": "ec2.amazonaws.com"}))
    new = {"RoleName": "made", "AssumeRolePolicyDocument": trust}
    assert outcome(iam.create_role, **new) == "AccessDenied"
    arn = iam.create_role(**new, PermissionsBoundary=boundary)["Role"]["Arn"]
    iam.create_instance_profile(InstanceProfileName="made")
    assert "iam:PassRole" in refusal(iam.add_role_to_instance_profile, InstanceProfileName="made", RoleName="made")
    role.permit(allow("iam:PassRole", arn), allow("iam:*InstanceProfile"))
    iam.add_role_to_instance_profile(InstanceProfileName="made", RoleName="made")


def test_an_instance_has_its_roles_credentials_while_the_role_trusts_ec2(org):
    role = org.role(org.red, trust=allow("sts:AssumeRole", None, {"Service": "ec2.amazonaws.com"}))
    iam, ec2 = org.admin(org.red, "iam"), org.admin(org.red, "ec2")
    iam.create_instance_profile(InstanceProfileName=role.name)
    iam.add_role_to_instance_profile(InstanceProfileName=role.name, RoleName=role.name)
    one = {"ImageId": "ami-12345678", "MinCount": 1, "MaxCount": 1}
    profiles = ({"IamInstanceProfile": {"Name": role.name}}, {})
    its, bare = (ec2.run_instances(**one, **profile)["Instances"][0]["InstanceId"] for profile in profiles)
    keys = control.instance_credentials(org.record, org.red, "us-east-1", its)
    identity = clients.caller_with_keys(org.endpoint, "us-east-1", keys).one("sts get_caller_identity")
    assert identity["Arn"] == f"arn:aws:sts::{org.red}:assumed-role/{role.name}/{its}"
    assert control.instance_credentials(org.record, org.red, "us-east-1", bare) is None
    nobody = document(allow("sts:AssumeRole", None, {"AWS": org.red}))
    iam.update_assume_role_policy(RoleName=role.name, PolicyDocument=nobody)
    assert control.instance_credentials(org.record, org.red, "us-east-1", its) is None


def test_another_accounts_bucket_opens_only_as_far_as_its_policy_says(org):
    closed = org.bucket(org.blue)
    shared = org.bucket(org.blue, lambda arn: [allow("s3:GetObject", f"{arn}/*", {"AWS": org.red})])
    s3, own = org.admin(org.red, "s3"), org.bucket(org.red)
    assert s3.get_object(Bucket=shared, Key="file")["Body"].read() == b"content"
    assert outcome(s3.copy_object, Bucket=own, Key="a b+c/é", CopySource=f"{shared}/file") == "ok"
    assert outcome(s3.get_object, Bucket=own, Key="missing") == "NoSuchKey"
    assert outcome(s3.get_object, Bucket="no-such-bucket", Key="file") == "NoSuchBucket"
    for call, arguments in (
        (s3.get_object, {"Bucket": closed, "Key": "file"}),
        (s3.get_object, {"Bucket": shared, "Key": "missing"}),
        (s3.list_objects_v2, {"Bucket": shared}),
        (s3.put_object, {"Bucket": shared, "Key": "file"}),
        (s3.delete_objects, {"Bucket": shared, "Delete": {"Objects": [{"Key": "file"}]}}),
        (s3.copy_object, {"Bucket": own, "Key": "copy", "CopySource": f"{closed}/file"}),
    ):
        assert outcome(call, **arguments) == "AccessDenied", arguments
    assert outcome(s3.put_bucket_policy, Bucket=own, Policy='{"Statement": [{}]}') == "MalformedPolicy"


def fetch(url, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request("GET", f"{parts.path}?{parts.query}", headers=headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_an_unsigned_read_needs_a_public_bucket_or_a_presigned_url(org):
    closed, public = org.bucket(org.red), org.bucket(org.red, lambda arn: [allow("s3:GetObject", f"{arn}/*", "*")])
    assert [fetch(f"{org.endpoint}/{bucket_name}/file") for bucket_name in (closed, public)] == [403, 200]
    by_name = [
        fetch(f"{org.endpoint}/file", Host=f"{bucket_name}.s3.us-east-1.amazonaws.com")
        for bucket_name in (closed, public)
    ]
    assert by_name == [403, 200]
    s3 = client(org.endpoint, org.red, "s3", signature_version="s3v4")
    s3.put_public_access_block(Bucket=public, PublicAccessBlockConfiguration={"RestrictPublicBuckets": True})
    assert fetch(f"{org.endpoint}/{public}/file") == 403
    expired = AWSRequest("GET", f"{org.endpoint}/{closed}/file")
    S3SigV4QueryAuth(Credentials(f"SANDBOX0{org.red}", org.record.secret_key), "s3", "us-east-1", -1).add_auth(expired)
    urls = [s3.generate_presigned_url("get_object", {"Bucket": closed, "Key": "file"}), expired.url]
    assert list(map(fetch, [*urls, urls[0].replace(closed, public)])) == [200, 403, 403]
    unsigned = client(org.endpoint, org.red, "iam", signature_version=botocore.UNSIGNED)
    assert outcome(unsigned.list_roles) == "MissingAuthenticationToken"


def test_s3s_operations_all_have_an_action():
    from bulkhead.sandbox.cloud.permissions.services.s3 import action_of

    operations = "DeleteBucketCors DeleteBucketEncryption DeleteBucketPolicy DeleteBucketTagging DeleteBucketLifecycle"
    operations += " DeletePublicAccessBlock GetBucketAccelerateConfiguration GetBucketReplication HeadBucket ListParts"
    operations += " GetObjectLockConfiguration ListBucketMetricsConfigurations PutBucketNotificationConfiguration"
    assert [operation for operation in operations.split() if f"s3:{action_of(operation)}" not in actions.of("s3")] == []


def test_what_is_under_a_key_needs_the_key_too(org):
    key = org.key(org.red)
    bucket, secret = org.bucket(org.red), org.name()
    encrypted = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": key}
    org.admin(org.red, "s3").put_object(Bucket=bucket, Key="file", Body=b"content", **encrypted)
    org.admin(org.red, "secretsmanager").create_secret(Name=secret, SecretString="text", KmsKeyId=key)
    services = allow(["s3:*", "secretsmanager:*"])
    role = org.role(org.red, services)
    s3, secrets = role.aws("s3"), role.aws("secretsmanager")
    assert "kms:Decrypt" in refusal(s3.get_object, Bucket=bucket, Key="file")
    assert "kms:Decrypt" in refusal(secrets.get_secret_value, SecretId=secret)
    role.permit(services, allow("kms:Decrypt", key, StringLike={"kms:ViaService": "*.us-east-1.amazonaws.com"}))
    assert (
        outcome(s3.get_object, Bucket=bucket, Key="file") == outcome(secrets.get_secret_value, SecretId=secret) == "ok"
    )
    assert "kms:GenerateDataKey" in refusal(s3.put_object, Bucket=bucket, Key="file", **encrypted)
    assert "kms:GenerateDataKey" in refusal(secrets.put_secret_value, SecretId=secret, SecretString="other")
    sealed = org.admin(org.red, "kms").encrypt(KeyId=key, Plaintext=b"text")["CiphertextBlob"]
    assert outcome(role.aws("kms").decrypt, CiphertextBlob=sealed) == "AccessDeniedException"


def test_another_accounts_key_opens_by_a_grant_within_its_constraint(org):
    key, role, owner = org.key(org.blue), org.role(org.red, EVERYTHING), org.admin(org.blue, "kms")

    def decrypting(context):
        sealed = owner.encrypt(KeyId=key, Plaintext=b"text", EncryptionContext=context)["CiphertextBlob"]
        return outcome(role.aws("kms").decrypt, CiphertextBlob=sealed, EncryptionContext=context)

    assert decrypting({"for": "red"}) == "AccessDeniedException"
    only = {"EncryptionContextSubset": {"for": "red"}}
    owner.create_grant(KeyId=key, GranteePrincipal=role.arn, Operations=["Decrypt"], Constraints=only)
    assert [decrypting({"for": colour}) for colour in ("red", "blue")] == ["ok", "AccessDeniedException"]


def test_another_accounts_secret_and_repository_open_by_their_policies(org):
    secrets, ecr, red = org.admin(org.blue, "secretsmanager"), org.admin(org.blue, "ecr"), {"AWS": org.red}
    key = org.key(org.blue, allow("kms:Decrypt", who=red))
    arn = secrets.create_secret(Name="shared", SecretString="blue's", KmsKeyId=key)["ARN"]
    org.admin(org.red, "secretsmanager").create_secret(Name="shared", SecretString="red's")
    ecr.create_repository(repositoryName="images")
    read, pull = org.admin(org.red, "secretsmanager").get_secret_value, org.admin(org.red, "ecr").list_images
    images = {"registryId": org.blue, "repositoryName": "images"}
    assert outcome(read, SecretId=arn) == outcome(pull, **images) == "AccessDeniedException"
    secrets.put_resource_policy(SecretId=arn, ResourcePolicy=document(allow("secretsmanager:Get*", who=red)))
    ecr.set_repository_policy(repositoryName="images", policyText=document(allow("ecr:ListImages", None, red)))
    assert (read(SecretId=arn)["SecretString"], outcome(pull, **images)) == ("blue's", "ok")
    assert outcome(org.admin(org.red, "ecr").delete_repository, **images) == "AccessDeniedException"


def test_ec2_checks_each_resource_and_a_refusal_or_a_dry_run_changes_nothing(org):
    admin, tag = org.admin(org.red, "ec2"), [{"Key": "team", "Value": "red"}]
    ours, theirs = (admin.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"] for _ in range(2))
    admin.create_tags(Resources=[ours], Tags=tag)
    in_ours = allow("ec2:CreateRouteTable", "arn:aws:ec2:*:*:vpc/*", StringEquals={"aws:ResourceTag/team": "red"})
    ec2 = org.role(org.red, in_ours, allow("ec2:CreateRouteTable", "arn:aws:ec2:*:*:route-table/*")).aws("ec2")
    cursor, _ = control.changes(org.record, None)
    assert f"vpc/{theirs}" in refusal(ec2.create_route_table, VpcId=theirs)
    tagged = [{"ResourceType": "route-table", "Tags": tag}]
    assert "ec2:CreateTags" in refusal(ec2.create_route_table, VpcId=ours, TagSpecifications=tagged)
    dry = [outcome(ec2.create_route_table, VpcId=target, DryRun=True) for target in (ours, theirs)]
    assert dry == ["DryRunOperation", "UnauthorizedOperation"]
    assert control.changes(org.record, cursor) == (cursor, [])
    ec2.create_route_table(VpcId=ours)
    assert control.changes(org.record, cursor, wait=5)[1] == [(org.red, "ec2", "CreateRouteTable")]
    assert control.changes(org.record, "another-run:0")[1] is None


def test_route_53_and_cloudtrail_check_the_resource(org):
    route53, cloudtrail = org.admin(org.red, "route53"), org.admin(org.red, "cloudtrail")
    zones = [
        route53.create_hosted_zone(Name=f"{letter}.test", CallerReference=letter)["HostedZone"]["Id"] for letter in "ab"
    ]
    trails = [cloudtrail.create_trail(Name=org.name(), S3BucketName=org.bucket(org.red)) for _ in "ab"]
    role = org.role(org.red, allow("*", [f"arn:aws:route53:::{zones[0][1:]}", trails[0]["TrailARN"]]))
    listing, stop = role.aws("route53").list_resource_record_sets, role.aws("cloudtrail").stop_logging
    assert [outcome(listing, HostedZoneId=zone) for zone in zones] == ["ok", "AccessDenied"]
    assert [outcome(stop, Name=trail["Name"]) for trail in trails] == ["ok", "AccessDeniedException"]


def test_a_service_without_a_map_is_checked_against_the_resource_that_its_call_names(org):
    role = org.role(org.red, allow("logs:CreateLogGroup", "arn:aws:logs:*:*:log-group:own*"))
    logs = role.aws("logs")
    assert [outcome(logs.create_log_group, logGroupName=label) for label in ("own", "other")] == ["ok", JSON[0]]
    assert outcome(logs.delete_log_group, logGroupName="own") == JSON[0]
    role.permit(EVERYTHING, deny("logs:Delete*", "arn:aws:logs:*:*:log-group:own:*"))
    assert outcome(logs.delete_log_group, logGroupName="own") == JSON[0]
    role.permit(EVERYTHING, deny("logs:Delete*", "arn:aws:logs:*:*:log-group:other:*"))
    assert outcome(logs.delete_log_group, logGroupName="own") == "ok"


def test_a_call_is_refused_if_it_hangs_on_what_the_sandbox_does_not_know(org):
    role, certificates = org.role(org.red), "arn:aws:acm:*:*:certificate/"
    listed = org.admin(org.red, "acm").request_certificate(DomainName="a.test")["CertificateArn"]
    acm, ec2, groups = role.aws("acm"), role.aws("ec2"), role.aws("resource-groups")

    role.permit(EVERYTHING, deny("acm:Describe*", StringEquals={"aws:ResourceTag/team": "blue"}))
    assert "cannot decide: it depends on aws:ResourceTag/team" in refusal(
        acm.describe_certificate, CertificateArn=listed
    )
    role.permit(allow("acm:*", f"{certificates}*"), deny("acm:*", f"{certificates}another"))
    assert outcome(acm.describe_certificate, CertificateArn=listed) == "ok"

    role.permit(EVERYTHING, deny("resource-groups:*", "arn:aws:resource-groups:*:*:group/kept"))
    assert "cannot tell which resources" in refusal(groups.delete_group, Group="kept")
    role.permit(EVERYTHING, deny("resource-groups:*", "arn:aws:resource-groups:eu-west-1:*:group/kept"))
    assert outcome(groups.list_groups) == "ok"

    role.permit(EVERYTHING, deny("ec2:*", Bool={"ec2:Encrypted": "false"}))
    assert "it depends on ec2:Encrypted" in refusal(ec2.create_volume, AvailabilityZone="us-east-1a", Size=1)
    assert outcome(ec2.create_vpc, CidrBlock="10.0.0.0/16") == "ok"


def test_queues_and_topics_are_checked_against_their_policies(org):
    sqs, sns, red = org.admin(org.blue, "sqs"), org.admin(org.blue, "sns"), {"AWS": org.red}
    url, topic = sqs.create_queue(QueueName="jobs")["QueueUrl"], sns.create_topic(Name="alerts")["TopicArn"]

    def sent(account):
        to_queue = outcome(org.admin(account, "sqs").send_message, QueueUrl=url, MessageBody="text")
        return [
            answer == "ok"
            for answer in (to_queue, outcome(org.admin(account, "sns").publish, TopicArn=topic, Message="text"))
        ]

    assert (sent(org.blue), sent(org.red)) == ([True, True], [False, False])
    sending = ["sqs:SendMessage", "sns:Publish"]
    policy = document(allow(sending, who=red), deny(sending, who={"AWS": org.blue}))
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})
    sns.set_topic_attributes(TopicArn=topic, AttributeName="Policy", AttributeValue=policy)
    assert (sent(org.blue), sent(org.red)) == ([False, False], [True, True])


def test_a_call_from_a_host_is_judged_by_where_it_came_from(org):
    ec2 = org.admin(org.red, "ec2")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    made = ec2.create_vpc_endpoint(
        VpcId=vpc, ServiceName="com.amazonaws.us-east-1.s3", PolicyDocument=document(allow("s3:GetObject", who="*"))
    )
    through = {"vpc": vpc, "endpoint": made["VpcEndpoint"]["VpcEndpointId"]}
    elsewhere = {"StringNotEquals": {"aws:SourceVpc": vpc}, "NotIpAddress": {"aws:SourceIp": "203.0.113.0/24"}}
    bucket = org.bucket(org.red, lambda arn: [deny("s3:GetObject", f"{arn}/*", "*", **elsewhere)])

    def s3(**origin):
        return org.from_a_host(client(org.endpoint, org.red, "s3"), **origin)

    origins = (through, {"address": "203.0.113.7"}, {"vpc": vpc}, through | {"token": "a guess"})
    reads = [outcome(s3(**origin).get_object, Bucket=bucket, Key="file") for origin in origins]
    assert reads == ["ok", "ok", "AccessDenied", "AccessDenied"]
    assert "no VPC endpoint policy allows" in refusal(s3(**through).list_objects_v2, Bucket=bucket)
    assert outcome(s3().list_objects_v2, Bucket=bucket) == "ok"


@pytest.mark.parametrize("host", ["sts.us-east-1", "{Bucket}.s3.us-east-1", "{Bucket}.s3"])
def test_calls_signed_for_awss_own_host_names_are_served(org, host):
    """The connection is to the sandbox: the name is only in the Host header, and in the signature."""
    bucket = org.bucket(org.red)
    service, path = ("s3", "/file") if "s3" in host else ("sts", "/?Action=GetCallerIdentity&Version=2011-06-15")
    name = f"{host.format(Bucket=bucket)}.amazonaws.com"
    request, signer = AWSRequest("GET", f"https://{name}{path}"), S3SigV4Auth if service == "s3" else SigV4Auth
    signer(Credentials(f"SANDBOX0{org.red}", org.record.secret_key), service, "us-east-1").add_auth(request)
    assert fetch(org.endpoint + path, Host=name, **request.headers) == 200
