"""Amazon S3 Tables: table buckets and tables, with their policies and their replication."""

from bulkhead.services.base.destinations import transfers_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import last_part, own_policy, policy_by_arn, required, with_inline_policy
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Harmless, Modelled, Service

TABLE_BUCKET = ResourceKind("table bucket", "s3tables", ("tablebucket",), {"/table/": ("table",)})
TABLE = ResourceKind("S3 table", "s3tables", ("table",))

_ABSENT = "NotFoundException"


def _table_key(resource: PlannedResource) -> str:
    return f"the table {resource['namespace']}.{resource['name']} of {resource['tableBucketArn']}"


def _table(plan: Plan, resource: PlannedResource) -> None:
    fact = own_policy(TABLE, resource["arn"], None, f"{resource['namespace']}.{resource['name']}")
    plan.remember({"Arn": fact.arn, "Name": fact.name}, _table_key(resource), fact.arn)
    plan.state(resource, fact)


def _table_policy(plan: Plan, resource: PlannedResource) -> None:
    arn = plan.known(_table_key(resource))["Arn"]
    plan.state(resource, own_policy(TABLE, arn, required(resource, "resourcePolicy")))


def _replication(plan: Plan, resource: PlannedResource) -> None:
    if arn := resource["tableArn"]:
        what = f"S3 table {(plan.find(arn) or {}).get('Name') or last_part(arn)}"
    else:
        what = f"table bucket {last_part(resource['tableBucketArn'])}"
    paths = {"rule.destinations.destinationTableBucketArn": "replication"}
    plan.state(resource, *transfers_at(resource.values, what, paths))


def _list_table_buckets(caller: Calls) -> Listed:
    for bucket in caller.listed("s3tables list_table_buckets", "tableBuckets"):
        by_arn = {"tableBucketARN": bucket["arn"]}
        policy = caller.one("s3tables get_table_bucket_policy", absent=_ABSENT, **by_arn)
        yield own_policy(TABLE_BUCKET, bucket["arn"], policy.get("resourcePolicy"))
        replication = caller.one("s3tables get_table_bucket_replication", absent=_ABSENT, **by_arn)
        paths = {"configuration.rules.destinations.destinationTableBucketARN": "replication"}
        yield from transfers_at(replication, f"table bucket {bucket['name']}", paths)
        for table in caller.listed("s3tables list_tables", "tables", **by_arn):
            namespace, name = table["namespace"][0], table["name"]
            policy = caller.one("s3tables get_table_policy", absent=_ABSENT, namespace=namespace, name=name, **by_arn)
            yield own_policy(TABLE, table["tableARN"], policy.get("resourcePolicy"), f"{namespace}.{name}")


SERVICE = Service(
    "S3 Tables",
    {
        "s3tables.TableBucket": Modelled(
            with_inline_policy(TABLE_BUCKET),
            holds_data=True,
            id="{arn}",
            arn="s3tables:{region}:{account}:bucket/{name}",
        ),
        "s3tables.Table": Modelled(
            _table, holds_data=True, outputs=lambda made: {"arn": f"{made['tableBucketArn']}/table/{made['digest']}"}
        ),
        "s3tables.TableBucketPolicy": Modelled(policy_by_arn(TABLE_BUCKET, "tableBucketArn", "resourcePolicy")),
        "s3tables.TablePolicy": Modelled(_table_policy),
        "s3tables.TableBucketReplication": Modelled(_replication),
        "s3tables.TableReplication": Modelled(_replication),
        "s3tables.Namespace": Harmless("It only groups tables."),
    },
    kinds=(TABLE_BUCKET, TABLE),
    clients=("s3tables",),
    regional=(_list_table_buckets,),
    permissions=(
        "s3tables:GetTableBucketPolicy",
        "s3tables:GetTableBucketReplication",
        "s3tables:GetTablePolicy",
        "s3tables:ListTableBuckets",
        "s3tables:ListTables",
    ),
)
