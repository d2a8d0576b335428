"""Tell a snapshot's irrelevant files from those that matter and are damaged.

Collectors save every service's responses in one folder, so many files have nothing that the parser reads. Such a file
is skipped only if it is clearly the response of some other call. When in doubt, it is refused: an estate whose network
ACLs were silently left out, for example, would look more open than it is.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from bulkhead.services.table import KEYS


class Bearing(Enum):
    """The part of the verdict that a call's response can affect."""

    NOTHING = auto()
    IAM_OR_DNS = auto()
    NETWORK = auto()


# The checker reads the responses of these calls, as they are or gathered under one of the parser's keys.
_DATABASES = ("describe-db-instances",)
_DATABASE_SNAPSHOTS = ("describe-db-*snapshots", "describe-db-*snapshot-attributes")
_NETWORK_CALLS: dict[str, tuple[str, ...]] = {
    "docdb": _DATABASES,
    "ec2": (
        "describe-addresses",
        "describe-dhcp-options",
        "describe-instances",
        "describe-*-gateways",
        "describe-*prefix-lists",
        "describe-launch-template-versions",
        "describe-network-acls",
        "describe-network-interfaces",
        "describe-route-tables",
        "describe-security-groups",
        "describe-subnets",
        "describe-transit-gateway-*attachments",
        "describe-vpc-attribute",
        "describe-transit-gateway-route-tables",
        "describe-vpc-endpoints",
        "describe-vpc-endpoint-service-configurations",
        "describe-vpc-peering-connections",
        "describe-vpcs",
        "get-managed-prefix-list-entries",
        "get-transit-gateway-route-table-propagations",
        "search-transit-gateway-routes",
    ),
    "eks": ("describe-cluster", "describe-nodegroup", "list-access-entries", "list-clusters", "list-nodegroups"),
    "elbv2": ("describe-listeners", "describe-load-balancer*", "describe-target-*"),
    "es": ("describe-elasticsearch-domain", "describe-elasticsearch-domains", "list-domain-names"),
    "neptune": _DATABASES,
    "opensearch": ("describe-domain", "describe-domains", "list-domain-names"),
    "rds": _DATABASES,
}
_IAM_AND_DNS_CALLS: dict[str, tuple[str, ...]] = {
    "cloudtrail": ("describe-trails", "get-trail-status"),
    "docdb": _DATABASE_SNAPSHOTS,
    "dynamodb": ("get-resource-policy", "list-tables"),
    "ec2": ("describe-image-attribute", "describe-images", "describe-snapshot-attribute", "describe-snapshots"),
    "ecr": ("describe-repositories", "get-registry-policy", "get-repository-policy", "list-tags-for-resource"),
    "iam": ("get-account-authorization-details", "list-policies"),
    "kms": ("describe-key", "get-key-policy", "list-grants", "list-keys", "list-resource-tags"),
    "neptune": _DATABASE_SNAPSHOTS,
    "organizations": (
        "describe-organization",
        "describe-policy",
        "list-*-for-parent",
        "list-policies*",
        "list-roots",
        "list-targets-for-policy",
    ),
    "rds": _DATABASE_SNAPSHOTS,
    "route53": (
        "get-hosted-zone",
        "list-hosted-zones*",
        "list-resource-record-sets",
        "list-vpc-association-authorizations",
    ),
    "route53resolver": ("list-resolver-rule-associations", "list-resolver-rules"),
    "s3": (
        "get-bucket-acl",
        "get-bucket-encryption",
        "get-bucket-policy",
        "get-bucket-tagging",
        "get-public-access-block",
        "list-buckets",
    ),
    "secretsmanager": ("get-resource-policy", "list-secrets"),
    "sns": ("get-topic-attributes", "list-topics"),
    "sqs": ("get-queue-attributes", "list-queues"),
}
_SERVICES_READ = _NETWORK_CALLS.keys() | _IAM_AND_DNS_CALLS.keys()
# With these errors AWS answers that there is no such thing.
_CODES_FOR_NONE = (
    *("AWSOrganizationsNotInUseException", "NoSuchBucketPolicy", "NoSuchPublicAccessBlockConfiguration"),
    *("NoSuchTagSet", "PolicyNotFoundException", "RegistryPolicyNotFoundException"),
    *("RepositoryPolicyNotFoundException", "ServerSideEncryptionConfigurationNotFoundError"),
)
_CLI_NAMES = {"configservice": "config", "deploy": "codedeploy", "s3api": "s3"}
_CALL = re.compile(r"([a-z0-9-]+?)[-_.]((?:describe|get|list|search|generate|batch)[-_a-z0-9]+)")
_FILE_NAMES = frozenset({*map(str.lower, KEYS), "instances"})

# Other calls answer under some of the same keys. Their items have a field that ours never do.
_FIELDS_OF_OTHERS = {
    "DomainStatusList": ("RequiresIndexDocuments",),
    "Images": ("Arn", "ImageArn", "OperatingSystem", "RecycleBinEnterTime"),
    "Keys": ("Dimensions", "KeyAttributes"),
    "Queues": ("Arn", "QueueId"),
    "Reservations": ("CurrencyCode",),
    "Snapshots": (
        *("ClusterConfiguration", "DirectoryId", "LockState", "RecycleBinEnterTime", "ResourceARN"),
        *("SnapshotIdentifier", "SnapshotName"),
    ),
    "Tables": ("DatabaseName", "TableProperties", "schema"),
    "TargetGroups": ("DBProxyName",),
    "Topics": ("ReplicationFactor", "TopicName"),
    "VpcEndpoints": ("DomainArn",),
    "VpcPeeringConnections": ("FleetId",),
    "Vpcs": ("ClassicLinkDnsSupported", "ClassicLinkEnabled"),
    "repositories": ("connectionArn", "domainName", "registryAlias", "repositoryId"),
}
_LISTS_OF_NAMES_IN_OTHERS = ("Queues", "SecurityGroups", "Subnets", "Topics")
_OBJECTS_IN_OTHERS = ("Keys", "LoadBalancerAttributes", "Policies")

# An item with both fields is one that the checker reads.
_SIGNS_OF_OUR_ITEMS = (
    ("GroupId", "IpPermissions"),
    ("InstanceId", "NetworkInterfaces"),
    ("NetworkAclId", "Entries"),
    ("NetworkInterfaceId", "SourceDestCheck"),
    ("RouteTableId", "Routes"),
    ("SubnetId", "CidrBlock"),
    ("VpcId", "CidrBlockAssociationSet"),
    ("VpcPeeringConnectionId", "AccepterVpcInfo"),
)


def is_named_for_another_service(path: Path) -> bool:
    """Return whether the file or its folder is named for a call of a service that is not read.

    An example is lambda-list-functions.json.
    """
    return (call := _call_in_name(path)) is not None and call[0] not in _SERVICES_READ


def bearing(path: Path) -> Bearing:
    """Return what a file can affect, by the call that it is named for. With no such name, it may affect the network."""
    if (call := _call_in_name(path)) is None or (_is_named_for_a_key(path) and not _CALL.fullmatch(path.stem.lower())):
        return Bearing.NETWORK
    service, operation = call
    for calls, found in ((_NETWORK_CALLS, Bearing.NETWORK), (_IAM_AND_DNS_CALLS, Bearing.IAM_OR_DNS)):
        if any(fnmatchcase(operation, pattern.replace("-", "")) for pattern in calls.get(service, ())):
            return found
    return Bearing.NOTHING


def says_there_is_none(content: object) -> bool:
    """Return whether the content is an error such as NoSuchBucketPolicy, which is a complete answer."""
    error = content.get("Error") if isinstance(content, dict) else None
    return isinstance(error, dict) and error.get("Code") in _CODES_FOR_NONE


def is_from_another_call(key: str, value: object) -> bool:
    """Return whether the value under one of the parser's keys came from some other call that has the same key."""
    if isinstance(value, dict):
        return key in _OBJECTS_IN_OTHERS
    if not (isinstance(value, list) and value):
        return False
    if all(isinstance(item, str) for item in value):
        return key in _LISTS_OF_NAMES_IN_OTHERS
    if key == "LoadBalancers":  # Auto Scaling lists only their names and states.
        return all(isinstance(item, dict) and item.keys() == {"LoadBalancerName", "State"} for item in value)
    return all(isinstance(item, dict) and not item.keys().isdisjoint(_FIELDS_OF_OTHERS.get(key, ())) for item in value)


def flaw(path: Path, content: object) -> str | None:
    """Return why a file with none of the parser's keys cannot be skipped, or None if it can."""
    if isinstance(content, dict) and ("Error" in content or "__type" in content):
        return "it holds an error from AWS, and not a response; make the call again"
    if any(first in item and second in item for item in _objects(content, 4) for first, second in _SIGNS_OF_OUR_ITEMS):
        return "this is not the response of an AWS describe call as AWS gives it; save it again with no --query"
    if _is_named_for_a_key(path):
        return "it lacks the list that its name promises; save it again with no --query"
    if not _looks_like_a_response(content) and _call_in_name(path) is None:
        return "this is not the response of an AWS describe call; move it out of the snapshot"
    return None


def _looks_like_a_response(content: object) -> bool:
    """Return whether the content has the shape of one of AWS's responses.

    Lower-case keys with plain values, as in {"message": "Forbidden"}, are how tools and proxies report a failure.
    """
    members = content.items() if isinstance(content, dict) else ()
    return any(not key.islower() or isinstance(value, dict | list) for key, value in members)


def _objects(value: object, depth: int) -> Iterator[dict[str, Any]]:
    """Yield every JSON object within the value, down to the given depth."""
    if isinstance(value, dict):
        yield value
    if depth and isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _objects(part, depth - 1)


def _is_named_for_a_key(path: Path) -> bool:
    return re.sub(r"^(ec2)?(describe)?", "", re.sub(r"[^a-z0-9]", "", path.stem.lower())) in _FILE_NAMES


def _call_in_name(path: Path) -> tuple[str, str] | None:
    """Return the service and the operation that a file is named for, or None.

    A resource's name may follow them, as in s3-get-bucket-acl_logs.
    """
    for name in (path.stem, re.split("[_.]", path.stem)[0], path.parent.name):
        if call := _CALL.fullmatch(name.lower()):
            service = _CLI_NAMES.get(call[1], call[1])
            if (operation := re.sub("[-_]", "", call[2])) in _operations(service):
                return service, operation
    return None


@cache
def _operations(service: str) -> frozenset[str]:
    """Return the names of a service's operations in lower case, or none if AWS has no such service."""
    # Importing botocore takes 0.1 s, and a snapshot that Bulkhead wrote never needs it.
    import botocore.exceptions
    import botocore.loaders

    try:
        model = botocore.loaders.Loader().load_service_model(service, "service-2")
    except botocore.exceptions.UnknownServiceError:
        return frozenset()
    return frozenset(map(str.lower, model["operations"]))
