"""AWS Secrets Manager."""

from collections.abc import Iterator

from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import own_policy, policy_by_arn
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

SECRET = ResourceKind("secret", "secretsmanager", ("secret",))


def _secret(plan: Plan, resource: PlannedResource) -> None:
    secret = {"ARN": resource["arn"], "Name": resource["name"], "Policy": None}
    names = (resource["arn"], resource.here("secret", resource["name"]))
    plan.add(resource, "SecretList", secret | {"Tags": resource.tags, "KmsKeyId": resource["kmsKeyId"]}, *names)
    plan.state(resource, own_policy(SECRET, resource["arn"], resource["policy"]))


def _tag(plan: Plan, resource: PlannedResource) -> None:
    """Add a tag, which a policy may test. The tags of a secret that is not in the plan may be any."""
    if secret := plan.find(resource["secretId"]) or plan.find(resource.here("secret", resource["secretId"])):
        secret["Tags"].append({"Key": resource["key"], "Value": resource["value"]})


def list_secrets(caller: Calls) -> Listed:
    secrets = caller.listed("secretsmanager list_secrets", "SecretList", IncludePlannedDeletion=True)
    for secret in secrets:
        # AWS refuses to show the policy of a secret that waits for deletion, and nobody can read its value.
        is_deleted = secret.get("DeletedDate")
        response = {} if is_deleted else caller.one("secretsmanager get_resource_policy", SecretId=secret["ARN"])
        secret["Policy"] = response.get("ResourcePolicy")
    yield "SecretList", secrets


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("SecretList"):
        yield resource_from(responses, SECRET, item["ARN"], item["Name"], item)


SERVICE = Service(
    "Secrets Manager",
    {
        "secretsmanager.Secret": Modelled(
            _secret,
            holds_data=True,
            id="{arn}",
            arn="secretsmanager:{region}:{account}:secret:{name}-{id}",
            import_id=by_listing("secretsmanager list_secrets", "SecretList", "ARN", {"Name": "name"}),
            is_encrypted=lambda resource: resource["kmsKeyId"],
            # A replica is in the same account, and has the same policy.
            despite=("forceOverwriteReplicaSecret", "replicas"),
        ),
        "secretsmanager.SecretPolicy": Modelled(policy_by_arn(SECRET, "secretArn"), despite=("blockPublicPolicy",)),
        "secretsmanager.SecretRotation": Harmless("Its function can do only what the function's role can."),
        "secretsmanager.Tag": Modelled(_tag),
        "secretsmanager.SecretVersion": Harmless("A value is as private as its secret."),
    },
    kinds=(SECRET,),
    clients=("secretsmanager",),
    regional=(list_secrets,),
    keys=("SecretList",),
    parse=_parse,
)
