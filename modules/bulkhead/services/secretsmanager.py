"""AWS Secrets Manager."""

from collections.abc import Iterator

from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

SECRET = ResourceKind("secret", "secretsmanager", ("secret",))


def _secret(plan: Plan, resource: PlannedResource) -> None:
    secret = {"ARN": resource["arn"], "Name": resource["name"]}
    plan.add(
        resource,
        "SecretList",
        secret | {"Policy": resource["policy"], "Tags": resource.tags, "KmsKeyId": resource["kmsKeyId"]},
        resource["arn"],
    )


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["secretArn"])["Policy"] = resource["policy"]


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
        ),
        "secretsmanager.SecretPolicy": Modelled(_policy),
        "secretsmanager.SecretVersion": Harmless("A value is as private as its secret."),
    },
    kinds=(SECRET,),
    clients=("secretsmanager",),
    regional=(list_secrets,),
    keys=("SecretList",),
    parse=_parse,
)
