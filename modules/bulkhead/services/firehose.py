"""Amazon Data Firehose: where each stream delivers to."""

from collections.abc import Iterator

from bulkhead.services.base.destinations import transfers_at
from bulkhead.services.base.facts import Transfer, Workload
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import Modelled, Service

# A stream has one of these blocks, and any of the paths below within it.
_BLOCKS = (
    "elasticsearchConfiguration",
    "extendedS3Configuration",
    "httpEndpointConfiguration",
    "icebergConfiguration",
    "opensearchConfiguration",
    "opensearchserverlessConfiguration",
    "redshiftConfiguration",
    "snowflakeConfiguration",
    "splunkConfiguration",
)
# This maps the provider's path to each destination to AWS's.
_DESTINATIONS = {
    "accountUrl": "AccountUrl",
    "bucketArn": "BucketARN",
    "catalogArn": "CatalogConfiguration.CatalogARN",
    "clusterEndpoint": "ClusterEndpoint",
    "clusterJdbcurl": "ClusterJDBCURL",
    "collectionEndpoint": "CollectionEndpoint",
    "domainArn": "DomainARN",
    "hecEndpoint": "HECEndpoint",
    "s3BackupConfiguration.bucketArn": "S3BackupDescription.BucketARN",
    "s3Configuration.bucketArn": "S3DestinationDescription.BucketARN",
    "url": "EndpointConfiguration.Url",
}
_PLANNED = dict.fromkeys(_DESTINATIONS, "delivery")
_LISTED = dict.fromkeys(_DESTINATIONS.values(), "delivery")


def _stream(plan: Plan, resource: PlannedResource) -> None:
    what = f"Firehose stream {resource['name']}"
    for block in filter(None, map(resource.__getitem__, _BLOCKS)):
        plan.state(resource, *transfers_at(block, what, _PLANNED))
        for place in values_at(block, "vpcConfig"):
            plan.state(resource, Workload(resource["arn"], what, place["subnetIds"], place["securityGroupIds"]))


def _list_streams(caller: Calls) -> Listed:
    after: dict[str, str] = {}
    while True:
        page = caller.one("firehose list_delivery_streams", **after)
        for name in page["DeliveryStreamNames"]:
            yield from _deliveries_of(caller, name)
            after = {"ExclusiveStartDeliveryStreamName": name}
        if not page.get("HasMoreDeliveryStreams"):
            return


def _deliveries_of(caller: Calls, name: str) -> Iterator[Transfer]:
    stream = caller.one("firehose describe_delivery_stream", DeliveryStreamName=name)["DeliveryStreamDescription"]
    blocks = (block for found in stream["Destinations"] for block in found.values() if isinstance(block, dict))
    # AWS describes a destination in S3 twice, in its older and its newer form.
    yield from dict.fromkeys(
        transfer for block in blocks for transfer in transfers_at(block, f"Firehose stream {name}", _LISTED)
    )


SERVICE = Service(
    "Firehose",
    {
        "kinesis.FirehoseDeliveryStream": Modelled(
            _stream,
            holds_data=True,
            id="{arn}",
            arn="firehose:{region}:{account}:deliverystream/{name}",
            # These name the kind of destination, or a part of one that is read.
            despite=(
                "destination",
                "destinationId",
                "elasticsearchConfiguration.vpcConfig.vpcId",
                "icebergConfiguration.destinationTableConfigurations",
                "opensearchConfiguration.vpcConfig.vpcId",
                "opensearchserverlessConfiguration.vpcConfig.vpcId",
                "snowflakeConfiguration.snowflakeVpcConfiguration",
            ),
        ),
    },
    clients=("firehose",),
    regional=(_list_streams,),
    permissions=("firehose:DescribeDeliveryStream", "firehose:ListDeliveryStreams"),
)
