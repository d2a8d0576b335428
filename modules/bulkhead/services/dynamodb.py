"""Amazon DynamoDB: tables and their streams, with their policies, and where their items are copied to."""

from collections.abc import Iterator
from dataclasses import replace

from bulkhead.services import dynamodb_streams
from bulkhead.services.base.destinations import delivering
from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.inputs import bucket_arn, values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import last_part, own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

TABLE = ResourceKind("table", "dynamodb", ("table",), {"/index/": ("index",)})


def _table(plan: Plan, resource: PlannedResource) -> None:
    plan.add(resource, "Tables", {"TableArn": resource["arn"], "Policy": None})
    if resource["streamEnabled"]:
        plan.state(resource, dynamodb_streams.stream_policy(resource["streamArn"], None))


def _table_outputs(made: Item) -> Item:
    """Return the ARN of the table's stream, whose label is the time at which it is turned on."""
    return {"streamArn": f"{made['arn']}/stream/{made['digest']}"} if made.get("streamEnabled") else {}


def _policy(plan: Plan, resource: PlannedResource) -> None:
    arn, policy = required(resource, "resourceArn"), required(resource, "policy")
    is_stream = "/stream/" in arn
    plan.state(resource, dynamodb_streams.stream_policy(arn, policy) if is_stream else own_policy(TABLE, arn, policy))


def _export(plan: Plan, resource: PlannedResource) -> None:
    table, bucket = resource["tableArn"], bucket_arn(resource["s3Bucket"])
    # An export to another account's bucket must name its owner.
    owner = resource["s3BucketOwner"] or resource.account
    plan.state(resource, Transfer(f"table {last_part(table)}", "export", bucket, owner, table))


def _expiry(inputs: Item) -> dict[str, float]:
    is_on = any(values_at(inputs, "ttl.enabled"))
    return {f"items by their {name}": 0 for name in values_at(inputs, "ttl.attributeName") if is_on}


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
        yield replace(resource_from(responses, TABLE, arn, last_part(arn), item), tags=None)


SERVICE = Service(
    "DynamoDB",
    {
        "dynamodb.Table": Modelled(
            _table,
            holds_data=True,
            id="{name}",
            arn="dynamodb:{region}:{account}:table/{name}",
            outputs=_table_outputs,
            expiry=_expiry,
            despite=("replicas",),  # A replica is in the same account.
            import_id=lambda caller, inputs: (
                {inputs["name"]} & set(caller.listed("dynamodb list_tables", "TableNames"))
            ),
            is_encrypted=lambda resource: (resource["serverSideEncryption"] or {}).get("enabled"),
        ),
        "dynamodb.ResourcePolicy": Modelled(_policy),
        "dynamodb.KinesisStreamingDestination": Modelled(delivering("table", "tableName", {"streamArn": "stream"})),
        "dynamodb.TableExport": Modelled(_export),
        "dynamodb.ContributorInsights": Harmless("It only counts requests, in the same account."),
        "dynamodb.GlobalSecondaryIndex": Harmless("An index is as private as its table."),
        "dynamodb.GlobalTable": Harmless("It only joins tables of the same account.", despite=("replicas",)),
        "dynamodb.TableItem": Harmless("An item is as private as its table."),
        "dynamodb.TableReplica": Harmless(
            "A replica is in the same account as its table.",
            holds_data=True,
            outputs=lambda made: {
                "arn": f"arn:aws:dynamodb:{made['region']}:{made['account']}:table/{last_part(made['globalTableArn'])}"
            },
        ),
        "dynamodb.Tag": Harmless("A table's policy is judged as if the table could have any tags."),
    },
    kinds=(TABLE,),
    clients=("dynamodb",),
    regional=(list_tables,),
    keys=("Tables",),
    parse=_parse,
)
