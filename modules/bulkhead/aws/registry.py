"""Image repositories and an artifact store for each stage. Tenants can read release, and only their part.

| Part of release | Images                          | Files                 |
| shared          | release/shared/NAME             | shared/               |
| one tenant's    | release/tenants/TENANT/NAME     | tenants/ACCOUNT_ID/   |
"""

from collections.abc import Sequence

import pulumi
import pulumi_aws as aws
from pulumi import Input

from bulkhead.aws import policy
from bulkhead.aws.bucket import Bucket, bucket_arn
from bulkhead.aws.component import Component, Scope
from bulkhead.aws.key import use_through
from bulkhead.aws.policy import Statement, allow
from bulkhead.spec.names import SHARED, Stage

PULL = "ecr:BatchCheckLayerAvailability ecr:BatchGetImage ecr:DescribeImages ecr:GetDownloadUrlForLayer ecr:ListImages"
TENANT_RELEASES = f"{Stage.RELEASE}/tenants"

_SHARED_RELEASES = f"{Stage.RELEASE}/{SHARED}"
_OWN_FILES = (f"{SHARED}/*", "tenants/${aws:PrincipalAccount}/*")


class Registry(Component):
    """The platform's part. It names no tenant, so adding one changes nothing here."""

    def __init__(
        self,
        name: str,
        scope: Scope,
        *,
        repositories: Sequence[str],
        key_arn: Input[str],
        organization_id: Input[str],
        tenants_path: Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        # S3 takes a policy for public unless a fixed value limits it, and the path ends in a wildcard.
        tenants = {**policy.within(tenants_path), "StringEquals": {"aws:PrincipalOrgID": organization_id}}
        for repository in repositories:
            _repository(self, scope, f"{Stage.SNAPSHOT}/{repository}", key_arn)
            _repository(self, scope, f"{Stage.STAGING}/{repository}", key_arn)
            readers = allow("TenantsPull", PULL, None, who="*", when=tenants)
            _repository(self, scope, f"{_SHARED_RELEASES}/{repository}", key_arn, readers)

        release = [
            allow("TenantsRead", "s3:GetObject s3:GetObjectVersion", _own_files(scope), who="*", when=tenants),
            allow(
                "TenantsList",
                "s3:ListBucket",
                bucket_arn(scope, Stage.RELEASE),
                who="*",
                when={**tenants, "StringLike": {"s3:prefix": _OWN_FILES}},
            ),
        ]
        self.stores = {
            stage.value: Bucket(
                stage.value,
                scope,
                key_arn=key_arn,
                statements=release if stage is Stage.RELEASE else (),
                opts=self.child(),
            ).bucket_name
            for stage in Stage
        }
        self.register_outputs({"stores": self.stores})


class TenantReleases(Component):
    """One tenant's release repositories. They lie in the platform's account, which `platform` describes."""

    def __init__(
        self,
        name: str,
        platform: Scope,
        tenant: Scope,
        *,
        repositories: Sequence[str],
        key_arn: Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        reader = allow("TenantPulls", PULL, None, who=policy.account(tenant.account_id))
        for repository in repositories:
            _repository(self, platform, f"{TENANT_RELEASES}/{tenant.owner}/{repository}", key_arn, reader)
        self.register_outputs({})


def tenants_decrypt_releases(platform: Scope, tenants_path: Input[str]) -> Statement:
    """For the platform key's policy. With a bucket key, the encryption context is the bucket."""
    only_release: dict[str, Input[str]] = {
        "kms:ViaService": f"s3.{platform.region}.amazonaws.com",
        "kms:EncryptionContext:aws:s3:arn": bucket_arn(platform, Stage.RELEASE),
    }
    when: policy.Conditions = {**policy.within(tenants_path), "StringEquals": only_release}
    return allow("TenantsReadReleases", "kms:Decrypt", who={"AWS": "*"}, when=when)


def pull_releases(platform: Scope, tenant: str, key_arn: Input[str]) -> list[Statement]:
    """For the identity policy of a tenant's workload."""
    parts = (_SHARED_RELEASES, f"{TENANT_RELEASES}/{tenant}")
    return [
        allow("LogIn", "ecr:GetAuthorizationToken"),
        allow("ReleaseImages", PULL, [platform.arn("ecr", f"repository/{part}/*") for part in parts]),
        allow("ReleaseFiles", "s3:GetObject s3:GetObjectVersion", _own_files(platform)),
        allow("ReleaseList", "s3:ListBucket", bucket_arn(platform, Stage.RELEASE)),
        use_through(platform, "s3", key_arn) | {"Sid": "ReleaseKey"},
    ]


def _own_files(platform: Scope) -> list[Input[str]]:
    return [bucket_arn(platform, Stage.RELEASE, "/", prefix) for prefix in _OWN_FILES]


def _repository(
    parent: Component, scope: Scope, path: str, key_arn: Input[str], readers: Statement | None = None
) -> None:
    name = path.replace("/", ".")
    repository = aws.ecr.Repository(
        name,
        name=path,
        image_tag_mutability="MUTABLE" if path.startswith(Stage.SNAPSHOT) else "IMMUTABLE",
        image_scanning_configuration={"scan_on_push": True},
        encryption_configurations=[{"encryption_type": "KMS", "kms_key": key_arn}],
        force_delete=not scope.keep_data,
        opts=parent.child(),
    )
    if readers:
        aws.ecr.RepositoryPolicy(name, repository=repository.name, policy=policy.document(readers), opts=parent.child())
