"""Translate the planned organisation, roles, and resources that have policies."""

from bulkhead.estate.planned.resources import PlannedResource, ResponseBuilder
from bulkhead.estate.responses import Item
from bulkhead.spec.names import BOOTSTRAP_ROLE

_SCP = "SERVICE_CONTROL_POLICY"
_EVERYTHING = {"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}
# This maps AWS's name for each setting to the provider's.
_PUBLIC_ACCESS_BLOCKS = {
    "BlockPublicAcls": "blockPublicAcls",
    "BlockPublicPolicy": "blockPublicPolicy",
    "IgnorePublicAcls": "ignorePublicAcls",
    "RestrictPublicBuckets": "restrictPublicBuckets",
}


def describe(builder: ResponseBuilder) -> None:
    """Add the responses for the organisation, roles, buckets, keys, repositories, secrets, tables and trails."""
    for step in (_organization, _roles, _buckets, _other_resources):
        step(builder)


def _organization(builder: ResponseBuilder) -> None:
    for organization in builder.take("organizations.Organization"):
        root = organization["roots"][0]["id"]
        units = list(builder.take("organizations.OrganizationalUnit"))
        accounts = list(builder.take("organizations.Account"))
        parents = {organization.account: root} | {child.id: child["parentId"] or root for child in (*units, *accounts)}
        policies = {
            policy.id: {
                "Name": policy["name"],
                "Type": policy["type"] or _SCP,
                "Content": policy["content"],
                "Targets": [],
            }
            for policy in builder.take("organizations.Policy")
        }
        for attachment in builder.take("organizations.PolicyAttachment"):
            policies[attachment["policyId"]]["Targets"].append(attachment["targetId"])
        full_access = {"Name": "FullAWSAccess", "Type": _SCP, "Content": _EVERYTHING, "Targets": [root, *parents]}
        tree = {
            "Organization": {"Id": organization.id, "MasterAccountId": organization.account},
            "Root": {
                "PolicyTypes": [
                    {"Type": policy_type, "Status": "ENABLED"}
                    for policy_type in organization["enabledPolicyTypes"] or ()
                ]
            },
            "Accounts": [
                {"Id": organization.account, "Name": "management"},
                *({"Id": account.id, "Name": account["name"]} for account in accounts),
            ],
            "Parents": parents,
            "Policies": [full_access, *policies.values()],
        }
        builder.add(organization, "OrganizationTree", tree)
        for account in accounts:  # Organizations gives each new account this role.
            name = account["roleName"] or BOOTSTRAP_ROLE
            trust = {
                "Statement": {"Effect": "Allow", "Principal": {"AWS": organization.account}, "Action": "sts:AssumeRole"}
            }
            role = _role(f"arn:aws:iam::{account.id}:role/{name}", name, trust)
            role["RolePolicyList"].append({"PolicyName": "AdministratorAccess", "PolicyDocument": _EVERYTHING})
            builder.items[account.id, organization.region, "RoleDetailList"].append(role)


def _role(arn: str, name: str, trust: object) -> Item:
    lists = ("RolePolicyList", "AttachedManagedPolicies", "InstanceProfileList")
    return {"Arn": arn, "RoleName": name, "AssumeRolePolicyDocument": trust} | {key: [] for key in lists}


def _roles(builder: ResponseBuilder) -> None:
    for resource in builder.take("iam.Policy"):
        builder.add(
            resource,
            "Policies",
            {"Arn": resource["arn"], "PolicyVersionList": [{"IsDefaultVersion": True, "Document": resource["policy"]}]},
        )
    for resource in builder.take("iam.Role"):
        role = _role(resource["arn"], resource["name"], resource["assumeRolePolicy"]) | {
            "PermissionsBoundary": {"PermissionsBoundaryArn": resource["permissionsBoundary"]},
            "RolePolicyList": [
                {"PolicyName": policy["name"], "PolicyDocument": policy["policy"]}
                for policy in resource["inlinePolicies"] or ()
            ],
            "AttachedManagedPolicies": [{"PolicyArn": arn} for arn in resource["managedPolicyArns"] or ()],
            "Tags": resource.tags,
        }
        builder.add(resource, "RoleDetailList", role, f"role {resource.account} {resource['name']}")
    for resource, role in builder.parts("iam.RolePolicy", "role", "role {account} "):
        role["RolePolicyList"].append({"PolicyName": resource["name"], "PolicyDocument": resource["policy"]})
    for resource, role in builder.parts("iam.RolePolicyAttachment", "role", "role {account} "):
        role["AttachedManagedPolicies"].append({"PolicyArn": resource["policyArn"]})
    for resource, role in builder.parts("iam.InstanceProfile", "role", "role {account} "):
        role["InstanceProfileList"].append({"Arn": resource["arn"]})


def _policy_fields(resource: PlannedResource) -> Item:
    """Return the fields that the parser expects of every resource that has a policy."""
    return {"Policy": resource["policy"], "Grants": [], "Tags": resource.tags, "KmsKeyId": resource["kmsKeyId"]}


def _buckets(builder: ResponseBuilder) -> None:
    for resource in builder.take("s3.Bucket"):  # S3 blocks public access to a new bucket.
        bucket = {
            "Name": resource["bucket"],
            "BucketRegion": resource.region,
            "PublicAccessBlock": dict.fromkeys(_PUBLIC_ACCESS_BLOCKS, True),
        }
        builder.add(resource, "Buckets", bucket | _policy_fields(resource), f"bucket {resource['bucket']}")
    for resource, bucket in builder.parts("s3.BucketPolicy", "bucket", "bucket "):
        bucket["Policy"] = resource["policy"]
    for resource, bucket in builder.parts("s3.BucketPublicAccessBlock", "bucket", "bucket "):
        bucket["PublicAccessBlock"] = {key: bool(resource[name]) for key, name in _PUBLIC_ACCESS_BLOCKS.items()}
    for resource, bucket in builder.parts("s3.BucketServerSideEncryptionConfiguration", "bucket", "bucket "):
        bucket["KmsKeyId"] = resource["rules"][0].get("applyServerSideEncryptionByDefault", {}).get("kmsMasterKeyId")


def _other_resources(builder: ResponseBuilder) -> None:
    for resource in builder.take("kms.Key"):
        default = {"Statement": _EVERYTHING["Statement"] | {"Principal": {"AWS": resource.account}}}
        key = {
            "KeyId": resource.id,
            "KeyArn": resource["arn"],
            "Description": resource["description"],
            "Policy": resource["policy"] or default,
        }
        builder.add(resource, "Keys", _policy_fields(resource) | key, resource.id, resource["arn"])
    for resource in builder.take("ecr.Repository"):
        repository = {"repositoryArn": resource["arn"], "repositoryName": resource["name"]}
        builder.add(
            resource,
            "repositories",
            repository | _policy_fields(resource),
            f"repository {resource.account} {resource['name']}",
        )
    for resource in builder.take("secretsmanager.Secret"):
        builder.add(
            resource,
            "SecretList",
            {"ARN": resource["arn"], "Name": resource["name"]} | _policy_fields(resource),
            resource["arn"],
        )
    for resource in builder.take("dynamodb.Table"):
        builder.add(resource, "Tables", {"TableArn": resource["arn"], "Policy": None}, resource["arn"])
    for kind, field, prefix in (
        ("dynamodb.ResourcePolicy", "resourceArn", ""),
        ("kms.KeyPolicy", "keyId", ""),
        ("ecr.RepositoryPolicy", "repository", "repository {account} "),
        ("secretsmanager.SecretPolicy", "secretArn", ""),
    ):
        for resource, holder in builder.parts(kind, field, prefix):
            holder["Policy"] = resource["policy"]
    for resource in builder.take("cloudtrail.Trail"):
        trail = {
            "TrailARN": resource["arn"],
            "S3BucketName": resource["s3BucketName"],
            "KmsKeyId": resource["kmsKeyId"],
        }
        scope = {
            "IsOrganizationTrail": resource["isOrganizationTrail"],
            "IsMultiRegionTrail": resource["isMultiRegionTrail"],
        }
        builder.add(resource, "trailList", trail | scope | {"IsLogging": resource["enableLogging"] is not False})
