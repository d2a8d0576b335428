"""DAX, Aurora DSQL, Keyspaces, Neptune Analytics, QLDB and Timestream."""

from bulkhead.services.base.types import Harmless, Service

_IAM_ONLY = "Only callers that IAM allows in its own account can use it."
_INFLUX = "It has only private addresses, and its organisation is InfluxDB's own."

SERVICE = Service(
    "Other databases",
    {
        "dax.Cluster": Harmless(
            "It is a cache whose replicas have only private addresses, and IAM governs calls to it.",
            despite=("replicationFactor", "securityGroupIds", "subnetGroupName"),
        ),
        "dax.ParameterGroup": Harmless("It only tunes a cache."),
        "dax.SubnetGroup": Harmless("It only lists subnets.", despite=("subnetIds",)),
        "dsql.Cluster": Harmless(_IAM_ONLY, holds_data=True),
        "dsql.ClusterPeering": Harmless("It joins only the clusters whose ARNs it names."),
        "keyspaces.Keyspace": Harmless(
            "Its replicas are in its own account, where IAM governs them.",
            holds_data=True,
            despite=("replicationSpecification",),
        ),
        "keyspaces.Table": Harmless(_IAM_ONLY, holds_data=True),
        "neptunegraph.Graph": Harmless(
            "Its replicas are private, and IAM governs calls to it.",
            holds_data=True,
            unless=("publicConnectivity",),
            despite=("replicaCount",),
        ),
        "qldb.Ledger": Harmless(
            "IAM in its own account governs it, in either permissions mode.",
            holds_data=True,
            despite=("permissionsMode",),
        ),
        "qldb.Stream": Harmless("It writes only to the stream whose ARN it names."),
        "timestreaminfluxdb.DbCluster": Harmless(
            _INFLUX,
            holds_data=True,
            unless=("publiclyAccessible",),
            writes_to=("logDeliveryConfiguration.s3Configuration.bucketName",),
            despite=("vpcSecurityGroupIds", "vpcSubnetIds", "networkType", "organization"),
        ),
        "timestreaminfluxdb.DbInstance": Harmless(
            _INFLUX,
            holds_data=True,
            unless=("publiclyAccessible",),
            writes_to=("logDeliveryConfiguration.s3Configuration.bucketName",),
            despite=("organization", "vpcSecurityGroupIds", "vpcSubnetIds", "networkType"),
        ),
        "timestreamquery.ScheduledQuery": Harmless(
            "It writes to its own account's table, and its errors to a bucket.",
            writes_to=("errorReportConfiguration.s3Configuration.bucketName",),
        ),
        "timestreamwrite.Database": Harmless(
            _IAM_ONLY, holds_data=True, id="{databaseName}", arn="timestream:{region}:{account}:database/{databaseName}"
        ),
        "timestreamwrite.Table": Harmless(
            "IAM governs calls to it, and it writes rejected records to a bucket.",
            holds_data=True,
            writes_to=("magneticStoreWriteProperties.magneticStoreRejectedDataLocation.s3Configuration.bucketName",),
        ),
    },
)
