"""DynamoDB: a table's stream has a resource policy of its own."""

from typing import Any

from moto.dynamodb.exceptions import PolicyNotFoundException
from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.models.table import ResourcePolicy

from bulkhead.sandbox.cloud.patching import Method, around

_OF_A_STREAM = "/stream/"


@around(DynamoDBBackend)
def put_resource_policy(original: Method, backend: Any, resource_arn: str, policy_doc: str, **more: Any) -> Any:
    if _OF_A_STREAM not in resource_arn:
        return original(backend, resource_arn, policy_doc, **more)
    backend.get_table(resource_arn.split("/")[1])
    backend.resource_policies[resource_arn] = ResourcePolicy(resource_arn, policy_doc)
    return backend.resource_policies[resource_arn]


@around(DynamoDBBackend)
def get_resource_policy(original: Method, backend: Any, resource_arn: str) -> Any:
    if _OF_A_STREAM not in resource_arn:
        return original(backend, resource_arn)
    if resource_arn not in backend.resource_policies:
        raise PolicyNotFoundException(f"Resource-based policy not found for the provided ResourceArn: {resource_arn}")
    return backend.resource_policies[resource_arn]


@around(DynamoDBBackend)
def delete_resource_policy(original: Method, backend: Any, resource_arn: str, **more: Any) -> None:
    if _OF_A_STREAM in resource_arn:
        backend.resource_policies.pop(resource_arn, None)
    else:
        original(backend, resource_arn, **more)
