"""Build, read and edit IAM policies."""

import json
from typing import Any

from bulkhead.runbook import Stage
from bulkhead.spec import names

Statement = dict[str, Any]


def document(*statements: Statement) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def statement(sid: str, effect: str, action: str, resource: str | None = "*", **more: object) -> Statement:
    return {"Sid": sid, "Effect": effect, "Action": action, **({"Resource": resource} if resource else {}), **more}


def role_name(stage: Stage, purpose: str) -> str:
    return names.iam(stage.lab.name, purpose)


def deploy_role_trust(stage: Stage) -> list[Statement]:
    """Return the statements of the trust policy of the tenant's deploy role."""
    role = stage.aws().one("iam get_role", RoleName=role_name(stage, names.DEPLOY))["Role"]
    return list(role["AssumeRolePolicyDocument"]["Statement"])


def set_deploy_role_trust(stage: Stage, *statements: Statement) -> None:
    name = role_name(stage, names.DEPLOY)
    stage.aws().one("iam update_assume_role_policy", RoleName=name, PolicyDocument=document(*statements))


def bucket_statements(stage: Stage) -> list[Statement]:
    """Return the statements of the policy of the tenant's data bucket."""
    bucket = stage.outputs()["data_bucket"]
    response = stage.aws().one("s3 get_bucket_policy", absent="NoSuchBucketPolicy", Bucket=bucket)
    return list(json.loads(response["Policy"])["Statement"]) if response else []


def add_bucket_statement(stage: Stage, added: Statement) -> None:
    bucket = stage.outputs()["data_bucket"]
    stage.aws().one("s3 put_bucket_policy", Bucket=bucket, Policy=document(*bucket_statements(stage), added))


def lost_tls_requirement(stage: Stage) -> str | None:
    """Detect a repair that deleted the bucket's whole policy, which removes its safeguard along with the fault."""
    if any("aws:SecureTransport" in json.dumps(kept) for kept in bucket_statements(stage)):
        return None
    return "the bucket's policy no longer refuses plain HTTP"
