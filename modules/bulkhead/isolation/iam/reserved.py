"""The resources that AWS manages itself. It refuses to change these, whatever the policies say."""

from dataclasses import dataclass

from bulkhead.isolation.iam.patterns import arn_like


@dataclass(frozen=True)
class _Reserved:
    """Some actions that AWS refuses on the resources whose ARNs match these wildcard patterns."""

    patterns: tuple[str, ...]
    actions: tuple[str, ...]
    reason: str


_ROLE_CHANGES = (
    "iam:AttachRolePolicy",
    "iam:CreateRole",
    "iam:DeleteRole",
    "iam:DeleteRolePermissionsBoundary",
    "iam:DeleteRolePolicy",
    "iam:DetachRolePolicy",
    "iam:PutRolePermissionsBoundary",
    "iam:PutRolePolicy",
    "iam:UpdateAssumeRolePolicy",
)
_RESERVED = (
    _Reserved(
        ("arn:*:iam::aws:policy/*",),
        (
            "iam:CreatePolicy",
            "iam:CreatePolicyVersion",
            "iam:DeletePolicy",
            "iam:DeletePolicyVersion",
            "iam:SetDefaultPolicyVersion",
            "iam:TagPolicy",
            "iam:UntagPolicy",
        ),
        "only AWS can change an AWS-managed policy",
    ),
    _Reserved(
        ("arn:*:organizations::aws:policy/*",),
        ("organizations:DeletePolicy", "organizations:UpdatePolicy"),
        "only AWS can change an AWS-managed policy",
    ),
    _Reserved(
        ("arn:*:ec2:*:aws:prefix-list/*",),
        ("ec2:DeleteManagedPrefixList", "ec2:ModifyManagedPrefixList", "ec2:RestoreManagedPrefixListVersion"),
        "only AWS can change an AWS-managed prefix list",
    ),
    _Reserved(
        ("arn:*:iam::*:role/aws-service-role/*", "arn:*:iam::*:role/AWSServiceRoleFor*"),
        _ROLE_CHANGES,  # Its description and tags can be edited, and separate actions create and delete it.
        "only its service can change a service-linked role",
    ),
    _Reserved(
        ("arn:*:iam::*:role/aws-reserved/*", "arn:*:iam::*:role/AWSReservedSSO_*"),
        (*_ROLE_CHANGES, "iam:TagRole", "iam:UntagRole", "iam:UpdateRole", "iam:UpdateRoleDescription"),
        "only AWS can change a role that it reserves",
    ),
    _Reserved(
        ("arn:*:kms:*:*:alias/aws/*",),
        (
            "kms:CancelKeyDeletion",
            "kms:CreateAlias",
            "kms:DeleteAlias",
            "kms:DisableKey",
            "kms:DisableKeyRotation",
            "kms:EnableKey",
            "kms:EnableKeyRotation",
            "kms:PutKeyPolicy",
            "kms:RotateKeyOnDemand",
            "kms:ScheduleKeyDeletion",
            "kms:TagResource",
            "kms:UntagResource",
            "kms:UpdateAlias",
            "kms:UpdateKeyDescription",
        ),
        "only AWS can change the aliases under alias/aws/ and their keys",
    ),
    _Reserved(
        ("arn:*:ssm:*::document/*", "arn:*:ssm:*:*:document/AWS-*"),
        (
            "ssm:CreateDocument",
            "ssm:DeleteDocument",
            "ssm:ModifyDocumentPermission",
            "ssm:UpdateDocument",
            "ssm:UpdateDocumentDefaultVersion",
            "ssm:UpdateDocumentMetadata",
        ),
        "only AWS can change a document that it owns",
    ),
    _Reserved(
        tuple(f"arn:*:ssm:*:*:document/{start}*" for start in ("aws", "AWS", "amazon", "Amazon", "amzn")),
        ("ssm:CreateDocument",),
        "AWS reserves the names of documents that start with aws, amazon or amzn",
    ),
    _Reserved(
        ("arn:*:ssm:*::parameter/*", "arn:*:ssm:*:*:parameter/aws/*"),
        (
            "ssm:DeleteParameter",
            "ssm:DeleteParameters",
            "ssm:LabelParameterVersion",
            "ssm:PutParameter",
            "ssm:UnlabelParameterVersion",
        ),
        "only AWS can change the parameters under /aws/",
    ),
    _Reserved(
        tuple(f"arn:*:ssm:*:*:parameter/{start}*" for start in ("aws", "AWS", "Aws", "ssm", "SSM", "Ssm")),
        ("ssm:PutParameter",),
        "AWS reserves the names of parameters that start with aws or ssm",
    ),
    _Reserved(
        ("arn:*:rds:*:*:pg:default.*", "arn:*:rds:*:*:cluster-pg:default.*"),
        (
            "rds:DeleteDBClusterParameterGroup",
            "rds:DeleteDBParameterGroup",
            "rds:ModifyDBClusterParameterGroup",
            "rds:ModifyDBParameterGroup",
            "rds:ResetDBClusterParameterGroup",
            "rds:ResetDBParameterGroup",
        ),
        "only AWS can change a default parameter group",
    ),
    _Reserved(
        ("arn:*:rds:*:*:og:default:*",),
        ("rds:DeleteOptionGroup", "rds:ModifyOptionGroup"),
        "only AWS can change a default option group",
    ),
    _Reserved(
        ("arn:*:elasticache:*:*:parametergroup:default.*",),
        (
            "elasticache:DeleteCacheParameterGroup",
            "elasticache:ModifyCacheParameterGroup",
            "elasticache:ResetCacheParameterGroup",
        ),
        "only AWS can change a default parameter group",
    ),
    _Reserved(
        ("arn:*:memorydb:*:*:parametergroup/default.*",),
        ("memorydb:DeleteParameterGroup", "memorydb:ResetParameterGroup", "memorydb:UpdateParameterGroup"),
        "only AWS can change a default parameter group",
    ),
    _Reserved(
        ("arn:*:redshift:*:*:parametergroup:default.*",),
        (
            "redshift:DeleteClusterParameterGroup",
            "redshift:ModifyClusterParameterGroup",
            "redshift:ResetClusterParameterGroup",
        ),
        "only AWS can change a default parameter group",
    ),
    _Reserved(
        ("arn:*:events:*:*:event-bus/default",), ("events:DeleteEventBus",), "the default event bus cannot be deleted"
    ),
    _Reserved(
        ("arn:*:athena:*:*:workgroup/primary",), ("athena:DeleteWorkGroup",), "the primary workgroup cannot be deleted"
    ),
    _Reserved(
        ("arn:*:ecs:*:*:capacity-provider/FARGATE", "arn:*:ecs:*:*:capacity-provider/FARGATE_SPOT"),
        ("ecs:DeleteCapacityProvider",),
        "Fargate's capacity providers cannot be deleted",
    ),
    _Reserved(
        ("arn:*:codedeploy:*:*:deploymentconfig:CodeDeployDefault.*",),
        ("codedeploy:DeleteDeploymentConfig",),
        "a predefined deployment configuration cannot be deleted",
    ),
    _Reserved(
        ("arn:*:imagebuilder:*:aws:*",),
        (
            "imagebuilder:DeleteComponent",
            "imagebuilder:DeleteImage",
            "imagebuilder:DeleteWorkflow",
            "imagebuilder:PutComponentPolicy",
            "imagebuilder:PutImagePolicy",
        ),
        "only AWS can change a component, an image or a workflow that it owns",
    ),
    _Reserved(
        ("arn:*:ram::aws:permission/*",),
        (
            "ram:CreatePermissionVersion",
            "ram:DeletePermission",
            "ram:DeletePermissionVersion",
            "ram:SetDefaultPermissionVersion",
        ),
        "only AWS can change an AWS-managed permission",
    ),
)
_BY_ACTION = {
    action.lower(): [reserved for reserved in _RESERVED if action in reserved.actions]
    for listed in _RESERVED
    for action in listed.actions
}


def patterns(action: str) -> list[str]:
    """Return the patterns of the resources on which AWS refuses the action."""
    return [pattern for reserved in _BY_ACTION.get(action.lower(), ()) for pattern in reserved.patterns]


def refusal(action: str, arn: str) -> str | None:
    """Return why AWS refuses the action on the resource, or None if it leaves that to the policies."""
    for reserved in _BY_ACTION.get(action.lower(), ()):
        if any(arn_like(pattern, arn) for pattern in reserved.patterns):
            return f"{reserved.reason}, whatever the policies say"
    return None
