"""The services that move data between AWS and other places."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_FILE_SYSTEM = "It mounts its own account's file system, from private addresses."
_OUTSIDE = "let a task copy data to a store outside AWS"
_MAINFRAME = "It runs in an environment, which is judged itself."
_DISK = "It only gives a gateway a local disk."
_VOLUME = "serve a volume or a snapshot to hosts outside AWS"
_SHARE = "serve a bucket or a file system to clients that IAM does not govern"
_LOGIN = "let somebody log in to a server and use a role's files"
_IDENTITY = "It only identifies a party, and admits nobody without a server."

SERVICE = Service(
    "Migration and transfer",
    {
        "datasync.Agent": Harmless(
            "It only registers an agent, which calls out through an endpoint.",
            despite=("securityGroupArns", "subnetArns", "vpcEndpointId"),
        ),
        "datasync.EfsLocation": Harmless(
            _FILE_SYSTEM, id="{arn}", despite=("ec2Config.securityGroupArns", "ec2Config.subnetArn")
        ),
        "datasync.FsxOpenZfsFileSystem": Harmless(_FILE_SYSTEM, id="{arn}", despite=("securityGroupArns",)),
        "datasync.LocationFsxLustre": Harmless(_FILE_SYSTEM, id="{arn}", despite=("securityGroupArns",)),
        "datasync.LocationFsxOntapFileSystem": Harmless(_FILE_SYSTEM, id="{arn}", despite=("securityGroupArns",)),
        "datasync.LocationFsxWindows": Harmless(_FILE_SYSTEM, id="{arn}", despite=("securityGroupArns",)),
        "datasync.LocationAzureBlob": Unmodelled(_OUTSIDE, id="{arn}"),
        "datasync.LocationHdfs": Unmodelled(_OUTSIDE, id="{arn}"),
        "datasync.LocationObjectStorage": Unmodelled(_OUTSIDE, id="{arn}"),
        "datasync.LocationSmb": Unmodelled(_OUTSIDE, id="{arn}"),
        "datasync.NfsLocation": Unmodelled(_OUTSIDE, id="{arn}"),
        "datasync.S3Location": Harmless(
            "It names a bucket, which a task may write to.", id="{arn}", writes_to=("s3BucketArn",)
        ),
        "datasync.Task": Harmless(
            "It copies files and their permissions between locations, which are judged themselves.",
            id="{arn}",
            writes_to=("taskReportConfig.s3Destination.s3BucketArn",),
            despite=("destinationLocationArn", "options.posixPermissions"),
        ),
        "dms.Certificate": Harmless("It only verifies a database's server."),
        "dms.Endpoint": Harmless(
            "It is a source, which a task only reads.",
            only_if={"endpointType": ("source",)},
            despite=("pauseReplicationTasks",),
        ),
        "dms.EventSubscription": Harmless("It notifies only the topic whose ARN it names."),
        "dms.ReplicationConfig": Harmless(
            "It replicates from private addresses, between endpoints that are judged themselves.",
            despite=(
                "computeConfig.replicationSubnetGroupId",
                "computeConfig.vpcSecurityGroupIds",
                "replicationConfigIdentifier",
                "replicationType",
                "replicationSettings",
                "startReplication",
            ),
        ),
        "dms.ReplicationInstance": Unmodelled("get a public address, as it does by default"),
        "dms.ReplicationSubnetGroup": Harmless(
            "It only lists subnets.",
            despite=("replicationSubnetGroupDescription", "replicationSubnetGroupId", "subnetIds"),
        ),
        "dms.ReplicationTask": Harmless(
            "It replicates between endpoints that are judged themselves.",
            despite=("replicationInstanceArn", "replicationTaskId", "replicationTaskSettings", "startReplicationTask"),
        ),
        "dms.S3Endpoint": Harmless(
            "It names a bucket, which a task may write to.",
            only_if={"cannedAclForObjects": ("none", "private", "bucket-owner-read", "bucket-owner-full-control")},
            writes_to=("bucketName",),
        ),
        "drs.ReplicationConfigurationTemplate": Unmodelled(
            "start servers with public addresses, which take in disks from outside"
        ),
        "m2.Application": Harmless(_MAINFRAME),
        "m2.Deployment": Harmless(_MAINFRAME),
        "m2.Environment": Harmless(
            "It has only private addresses in its subnets.",
            holds_data=True,
            unless=("publiclyAccessible",),
            despite=("securityGroupIds", "subnetIds"),
        ),
        "storagegateway.Cache": Harmless(_DISK, holds_data=True),
        "storagegateway.UploadBuffer": Harmless(_DISK, holds_data=True),
        "storagegateway.WorkingStorage": Harmless(_DISK, holds_data=True),
        "storagegateway.CachesIscsiVolume": Unmodelled(_VOLUME, holds_data=True),
        "storagegateway.StoredIscsiVolume": Unmodelled(_VOLUME, holds_data=True),
        "storagegateway.FileSystemAssociation": Unmodelled(_SHARE),
        "storagegateway.NfsFileShare": Unmodelled(_SHARE),
        "storagegateway.SmbFileShare": Unmodelled(_SHARE),
        "storagegateway.Gateway": Unmodelled("link a machine outside AWS to the account's storage", holds_data=True),
        "storagegateway.TapePool": Harmless("It only says how tapes are archived.", holds_data=True),
        "transfer.Access": Unmodelled(_LOGIN),
        "transfer.SshKey": Unmodelled(_LOGIN),
        "transfer.User": Unmodelled(_LOGIN),
        "transfer.Agreement": Unmodelled("let a trading partner write to a bucket"),
        "transfer.Certificate": Harmless(_IDENTITY, holds_data=True),
        "transfer.HostKey": Harmless(_IDENTITY, holds_data=True),
        "transfer.Profile": Harmless(_IDENTITY, holds_data=True),
        "transfer.Connector": Unmodelled("send files to a server outside AWS"),
        "transfer.Server": Unmodelled("take logins from the internet, as it does by default", holds_data=True),
        "transfer.Tag": Harmless("It only tags a resource."),
        "transfer.WebApp": Unmodelled("let users of Identity Center reach buckets from the internet"),
        "transfer.WebAppCustomization": Harmless("It only changes how a page looks."),
        "transfer.Workflow": Unmodelled("copy uploaded files to any bucket or file system"),
    },
)
