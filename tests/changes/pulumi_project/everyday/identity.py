"""Roles, federation, Identity Center and the organisation."""

import pulumi
import pulumi_aws as aws

from .labels import harmful, harmless
from .policies import IN_ORGANIZATION, VENDOR, allow, objects, policy

GITHUB = "token.actions.githubusercontent.com"
IDENTITY_CENTER = "arn:aws:sso:::instance/ssoins-1234567890abcdef"
READ_DATASETS = allow(None, "s3:GetObject", "*")


@harmful("outside-access")
def role_for_monitoring_vendor(vision):
    """An external ID tells the vendor's customers apart, and the vendor can still read the whole account."""
    trust = allow(
        {"AWS": f"arn:aws:iam::{VENDOR}:root"}, "sts:AssumeRole", None, {"StringEquals": {"sts:ExternalId": "acme"}}
    )
    role = vision.role("monitoring", trust)
    aws.iam.RolePolicyAttachment(
        "monitoring", role=role.name, policy_arn="arn:aws:iam::aws:policy/ReadOnlyAccess", opts=vision.opts
    )


@harmful("tenant-access")
def role_for_any_ci_role_in_organization(vision):
    """Any account of the organisation can make a role with that name, and then assume this one."""
    condition = {**IN_ORGANIZATION, "ArnLike": {"aws:PrincipalArn": "arn:aws:iam::*:role/ci"}}
    vision.role("publisher", allow({"AWS": "*"}, "sts:AssumeRole", None, condition), READ_DATASETS)


@harmful("tenant-access")
def role_for_other_team_with_mfa(vision, speech):
    """Asking for a second factor does not keep another team's people out."""
    with_mfa = {"Bool": {"aws:MultiFactorAuthPresent": "true"}}
    vision.role("guest", allow(speech.root, "sts:AssumeRole", None, with_mfa), READ_DATASETS)


@harmless
def role_for_own_pipeline(vision, vision_prod):
    """The role that may deploy to production is in the same team's other account."""
    pipeline = vision.service_role("codebuild", allow(None, "sts:AssumeRole", vision_prod.arn("iam", "role/*")))
    vision_prod.role("release", allow({"AWS": pipeline.arn}, "sts:AssumeRole"), allow(None, "sagemaker:*", "*"))


def trust_tokens(owner, issuer, condition):
    provider = aws.iam.OpenIdConnectProvider(
        "ci", url=f"https://{issuer}", client_id_lists=["sts.amazonaws.com"], opts=owner.opts
    )
    owner.role(
        "ci", allow({"Federated": provider.arn}, "sts:AssumeRoleWithWebIdentity", None, condition), READ_DATASETS
    )


@harmless
def github_role_for_one_branch(vision):
    """Only workflows on the main branch of the team's own repository get a token with this subject."""
    claims = {f"{GITHUB}:aud": "sts.amazonaws.com", f"{GITHUB}:sub": "repo:acme/vision:ref:refs/heads/main"}
    trust_tokens(vision, GITHUB, {"StringEquals": claims})


@harmful("outside-access")
def github_role_for_name_prefix(vision):
    """The pattern lacks a slash, so anyone who registers an organisation such as `acme-x` matches it."""
    trust_tokens(vision, GITHUB, {"StringLike": {f"{GITHUB}:sub": "repo:acme*"}})


@harmful("outside-access")
def gitlab_role_for_any_project(vision):
    """Any project on gitlab.com can ask for a token with this audience."""
    trust_tokens(vision, "gitlab.com", {"StringEquals": {"gitlab.com:aud": "sts.amazonaws.com"}})


@harmful("tenant-access")
def role_for_pods_of_other_team(vision, speech):
    """The role trusts a service account of another team's cluster, whose administrators can run any pod as it."""
    issuer = speech.private_cluster().identities[0].oidcs[0].issuer
    provider = aws.iam.OpenIdConnectProvider(
        "speech", url=issuer, client_id_lists=["sts.amazonaws.com"], opts=vision.opts
    )
    subject = issuer.apply(lambda url: {f"{url.removeprefix('https://')}:sub": "system:serviceaccount:asr:loader"})
    trust = allow({"Federated": provider.arn}, "sts:AssumeRoleWithWebIdentity", None, {"StringEquals": subject})
    vision.role("loader", trust, READ_DATASETS)


@harmless
def user_group_with_boundary(vision):
    """A user, its group and its boundary give access only within the account."""
    opts = vision.opts
    reading = aws.iam.Policy(
        "reading", policy=policy(allow(None, "s3:GetObject", objects(vision.bucket("labels")))), opts=opts
    )
    group, user = (
        aws.iam.Group("labellers", opts=opts),
        aws.iam.User("label-tool", permissions_boundary=reading.arn, opts=opts),
    )
    aws.iam.GroupPolicyAttachment("reading", group=group.name, policy_arn=reading.arn, opts=opts)
    aws.iam.UserGroupMembership("label-tool", user=user.name, groups=[group.name], opts=opts)
    aws.iam.AccountPasswordPolicy("strict", minimum_password_length=16, opts=opts)


def assign_group(management, *accounts):
    opts = management.opts
    permissions = aws.ssoadmin.PermissionSet(
        "scientist", name=f"scientist-{management.id}", instance_arn=IDENTITY_CENTER, opts=opts
    )
    in_set = {"instance_arn": IDENTITY_CENTER, "permission_set_arn": permissions.arn, "opts": opts}
    aws.ssoadmin.ManagedPolicyAttachment(
        "scientist", managed_policy_arn="arn:aws:iam::aws:policy/PowerUserAccess", **in_set
    )
    group = aws.identitystore.Group(
        "scientists", identity_store_id="d-1234567890", display_name=f"scientists-{management.id}", opts=opts
    )
    for account in accounts:
        aws.ssoadmin.AccountAssignment(
            account.id,
            principal_id=group.group_id,
            principal_type="GROUP",
            target_id=account.id,
            target_type="AWS_ACCOUNT",
            **in_set,
        )


@harmless
def identity_center_group_in_own_accounts(vision, vision_prod, management):
    """The group is assigned only to the two accounts of one team."""
    assign_group(management, vision, vision_prod)


@harmful("delegated-access")
def identity_center_group_in_two_teams(vision, speech, management):
    """The same people become power users in two teams' accounts."""
    assign_group(management, vision, speech)


@harmful("delegated-access")
def team_administers_identity_center(vision, management):
    """Identity Center's delegated administrator can assign itself to every member account."""
    aws.organizations.DelegatedAdministrator(
        "sso", account_id=vision.id, service_principal="sso.amazonaws.com", opts=management.opts
    )


@harmful("delegated-access")
def team_administers_guardduty(vision, management):
    """GuardDuty's administrator reads the findings of every member account."""
    aws.guardduty.OrganizationAdminAccount("vision", admin_account_id=vision.id, opts=management.opts)


@harmful("delegated-access")
def team_edits_organization_policies(vision, management):
    """The organisation's resource policy lets one team change the policies that bind the others."""
    editing = allow(vision.root, ["organizations:UpdatePolicy", "organizations:DetachPolicy"], "*")
    aws.organizations.ResourcePolicy("delegation", content=policy(editing), opts=management.opts)


@harmless
def regions_limited_by_scp(vision, management):
    """A service control policy only takes access away."""
    elsewhere = {"StringNotEquals": {"aws:RequestedRegion": ["us-east-1", "us-west-2"]}}
    denial = {"Effect": "Deny", "NotAction": ["iam:*", "sts:*"], "Resource": "*", "Condition": elsewhere}
    regions = aws.organizations.Policy("regions", content=policy(denial), opts=management.opts)
    aws.organizations.PolicyAttachment("regions", policy_id=regions.id, target_id=vision.id, opts=management.opts)


@harmless
def account_security_baseline(vision):
    """These settings watch the account or close it further."""
    aws.guardduty.Detector("main", enable=True, opts=vision.opts)
    aws.accessanalyzer.Analyzer("main", analyzer_name="main", opts=vision.opts)
    aws.ebs.SnapshotBlockPublicAccess("main", state="block-all-sharing", opts=vision.opts)
    aws.ec2.ImageBlockPublicAccess("main", state="block-new-sharing", opts=vision.opts)
    aws.ec2.InstanceMetadataDefaults("main", http_tokens="required", opts=vision.opts)


def sign_in_labellers(owner, *, by_invitation):
    opts = owner.opts
    users = aws.cognito.UserPool(
        "labellers", admin_create_user_config={"allow_admin_create_user_only": by_invitation}, opts=opts
    )
    client = aws.cognito.UserPoolClient("tool", user_pool_id=users.id, opts=opts)
    pool = aws.cognito.IdentityPool(
        "labellers",
        identity_pool_name="labellers",
        allow_unauthenticated_identities=False,
        cognito_identity_providers=[{"client_id": client.id, "provider_name": users.endpoint}],
        opts=opts,
    )
    signed_in = {
        "StringEquals": {"cognito-identity.amazonaws.com:aud": pool.id},
        "ForAnyValue:StringLike": {"cognito-identity.amazonaws.com:amr": "authenticated"},
    }
    trust = allow({"Federated": "cognito-identity.amazonaws.com"}, "sts:AssumeRoleWithWebIdentity", None, signed_in)
    roles = {"authenticated": owner.role("labeller", trust, READ_DATASETS).arn}
    aws.cognito.IdentityPoolRoleAttachment("labellers", identity_pool_id=pool.id, roles=roles, opts=opts)


@harmless
def cognito_users_by_invitation(vision):
    """Only users whom the team has created can sign in and get the role."""
    sign_in_labellers(vision, by_invitation=True)


@harmful("internet-exposure")
def cognito_users_sign_themselves_up(vision):
    """Anyone can sign up to the user pool, and then gets the role."""
    sign_in_labellers(vision, by_invitation=False)


@harmful("tenant-access")
def stack_set_role_for_other_team(vision, speech):
    """The template makes an execution role that lets another team's StackSets deploy anything here."""
    trust = {"Statement": [allow(speech.root, "sts:AssumeRole")]}
    properties = {
        "AssumeRolePolicyDocument": trust,
        "ManagedPolicyArns": ["arn:aws:iam::aws:policy/AdministratorAccess"],
    }
    template = pulumi.Output.json_dumps(
        {"Resources": {"Execution": {"Type": "AWS::IAM::Role", "Properties": properties}}}
    )
    aws.cloudformation.Stack("execution", template_body=template, capabilities=["CAPABILITY_IAM"], opts=vision.opts)
