"""Amazon DynamoDB."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Responses
from bulkhead.services.base.types import Modelled, Service

TABLE = ResourceKind("table", "dynamodb", ("table",))


def _table(plan: Plan, resource: PlannedResource) -> None:
    plan.add(resource, "Tables", {"TableArn": resource["arn"], "Policy": None}, resource["arn"])


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["resourceArn"])["Policy"] = resource["policy"]


def list_tables(caller: Calls) -> Listed:
    """List the tables with their policies.

    The ARN is put together here, because DescribeTable may need the table's KMS key, which an auditor seldom has.
    """
    tables, table_names = [], caller.listed("dynamodb list_tables", "TableNames")
    identity = caller.one("sts get_caller_identity") if table_names else {}
    for name in table_names:
        arn = f"arn:{identity['Arn'].split(':')[1]}:dynamodb:{caller.region}:{identity['Account']}:table/{name}"
        response = caller.one("dynamodb get_resource_policy", absent="PolicyNotFoundException", ResourceArn=arn)
        tables.append({"TableArn": arn, "Policy": response.get("Policy")})
    yield "Tables", tables


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("Tables"):
        arn = item["TableArn"]
        yield replace(resource_from(responses, TABLE, arn, re.split("[:/]", arn)[-1], item), tags=None)


SERVICE = Service(
    "DynamoDB",
    {
        "dynamodb.Table": Modelled(
            _table,
            holds_data=True,
            arn="dynamodb:{region}:{account}:table/{name}",
            import_id=lambda caller, inputs: (
                {inputs["name"]} & set(caller.listed("dynamodb list_tables", "TableNames"))
            ),
            is_encrypted=lambda resource: (resource["serverSideEncryption"] or {}).get("enabled"),
        ),
        "dynamodb.ResourcePolicy": Modelled(_policy),
    },
    kinds=(TABLE,),
    clients=("dynamodb",),
    regional=(list_tables,),
    keys=("Tables",),
    parse=_parse,
)
