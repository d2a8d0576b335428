"""What Bulkhead's own processes ask of the cloud, beside AWS's calls. Each answer is JSON."""

import time
from collections.abc import Iterator
from typing import Any

from moto.core.base_backend import BackendDict
from moto.ec2.models import ec2_backends
from moto.iam.models import iam_backends
from moto.organizations.models import organizations_backends

from bulkhead.isolation.iam.evaluation import Decision
from bulkhead.sandbox.cloud.permissions.decisions import decide
from bulkhead.sandbox.cloud.permissions.identities import CallerIdentity, role_named
from bulkhead.sandbox.cloud.permissions.needs import AccessCheck
from bulkhead.sandbox.cloud.permissions.services import sts
from bulkhead.sandbox.cloud.sessions import SessionClaims, Sessions, timestamp
from bulkhead.sandbox.credentials import MANAGEMENT_ACCOUNT_ID
from bulkhead.services import ecr_replication
from bulkhead.spec.names import MANAGEMENT

_INSTANCE_SECONDS = 6 * 3600
_SHELL_SECONDS = 12 * 3600
_SHELL_SESSION = "bulkhead-env"


def accounts() -> dict[str, str]:
    """Return the ID of each account by its name."""
    members = organizations_backends[MANAGEMENT_ACCOUNT_ID]["aws"].accounts
    found = {member.name: member.id for member in members if member.id != MANAGEMENT_ACCOUNT_ID}
    return found | {MANAGEMENT: MANAGEMENT_ACCOUNT_ID}


def services() -> list[str]:
    """Return the services that have been called, by their names in boto3. Every other is empty.

    Every lab calls S3 Control and ECR, but few have access points or replication, so those count only if they exist.
    """
    called = {backends.service_name: backends for backends in BackendDict._instances if backends}

    def everywhere(service: str) -> Iterator[Any]:
        return (backend for account in called.get(service, {}).values() for backend in account.values())

    found = called.keys() - {"s3control"}
    if any(
        points
        for backend in everywhere("s3control")
        for points in (*backend.access_points.values(), *backend.multi_region_access_points.values())
    ):
        found.add("s3control")
    if any(backend.replication_config["rules"] for backend in everywhere("ecr")):
        found.add(ecr_replication.IN_A_SANDBOX)
    return sorted(found)


def roles(account: str) -> list[str]:
    return sorted(role.name for role in iam_backends[account]["aws"].roles.values())


def role_credentials(sessions: Sessions, account: str, role: str) -> dict[str, str] | None:
    """Return a session of a role, whomever it trusts, or None if there is no such role."""
    found = role_named(account, role)
    return _delivered(sessions, found, _SHELL_SESSION, _SHELL_SECONDS, None) if found else None


def instance_credentials(sessions: Sessions, account: str, region: str, instance: str) -> dict[str, str] | None:
    """Return a session of an instance's role, or None if it has no role that trusts EC2."""
    association = ec2_backends[account][region].iam_instance_profile_associations.get(instance)
    if not (association and association.iam_instance_profile.roles):
        return None
    role, arn = association.iam_instance_profile.roles[0], f"arn:aws:ec2:{region}:{account}:instance/{instance}"
    need, source = (
        AccessCheck("sts:AssumeRole", sts.trusting(role.arn)),
        {"aws:sourceaccount": account, "aws:sourcearn": arn},
    )
    if decide(CallerIdentity("ec2.amazonaws.com"), need, source).decision is not Decision.ALLOWED:
        return None
    return _delivered(sessions, role, instance, _INSTANCE_SECONDS, arn)


def _delivered(sessions: Sessions, role: Any, name: str, seconds: int, instance: str | None) -> dict[str, str]:
    session = SessionClaims(role.account_id, role.arn, role.id, name, int(time.time()), seconds, instance=instance)
    keys = sessions.issue(session)
    return {
        "Code": "Success",
        "LastUpdated": timestamp(session.issued),
        "Type": "AWS-HMAC",
        "AccessKeyId": keys["AccessKeyId"],
        "SecretAccessKey": keys["SecretAccessKey"],
        "Token": keys["SessionToken"],
        "Expiration": timestamp(session.expires),
        "RoleName": role.name,
    }
