"""Oracle Database@AWS, whose networks can be peered with VPCs."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_CLUSTER = "run a database that users of Oracle's cloud administer"

SERVICE = Service(
    "Oracle Database@AWS",
    {
        "odb.CloudAutonomousVmCluster": Unmodelled(_CLUSTER, holds_data=True),
        "odb.CloudVmCluster": Unmodelled(_CLUSTER, holds_data=True),
        "odb.CloudExadataInfrastructure": Harmless("It only reserves hardware.", holds_data=True),
        "odb.Network": Unmodelled("give Oracle's network a way to S3, KMS and STS"),
        "odb.NetworkPeeringConnection": Unmodelled("join a VPC to Oracle's network, and to any account's"),
    },
    bears_on_the_network=True,
)
