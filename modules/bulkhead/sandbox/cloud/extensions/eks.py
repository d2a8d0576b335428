"""EKS: clusters and node groups that report what they were given, and can be updated and tagged."""

import json
import uuid
from typing import Any
from urllib.parse import unquote

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult
from moto.core.utils import utcnow
from moto.ec2.models import ec2_backends
from moto.eks import urls
from moto.eks.responses import EKSResponse
from moto.kms.models import kms_backends

from bulkhead.sandbox.cloud.patching import Method, around, extra, instead, missing

urls.url_paths["{0}/clusters/(?P<name>[^/]+)/(?P<rest>.+)$"] = EKSResponse.dispatch


def cluster_of(call: Any) -> Any:
    return call.eks_backend.describe_cluster(call.uri_match.get("name") or call.uri_match["clusterName"])


def body_of(call: Any) -> dict[str, Any]:
    return {key: value for key, value in json.loads(call.body or "{}").items() if key != "clientRequestToken"}


def updated(update_id: str | None = None) -> Any:
    """Return the answer to an update, which is over as soon as it is asked for."""
    return ActionResult(
        {"update": {"id": update_id or str(uuid.uuid4()), "status": "Successful", "createdAt": utcnow()}}
    )


@around(EKSResponse)
def create_cluster(original: Method, call: Any) -> Any:
    ec2 = ec2_backends[call.current_account][call.region]
    subnet_ids = call._get_param("resourcesVpcConfig").get("subnetIds")
    if not subnet_ids:
        raise ServiceException("InvalidParameterException", "subnetIds is required")
    vpc_id = ec2.get_subnet(subnet_ids[0]).vpc_id
    answer = original(call)
    cluster = answer.result["cluster"]
    cluster.access_config = {"authenticationMode": "CONFIG_MAP", **(call._get_param("accessConfig") or {})}
    cluster.identity = {
        "oidc": {"issuer": f"https://oidc.eks.{call.region}.amazonaws.com/id/{uuid.uuid4().hex.upper()}"}
    }
    # moto would give every cluster the same one.
    cluster.endpoint = f"https://{uuid.uuid4().hex.upper()}.gr7.{call.region}.eks.amazonaws.com"
    cluster.deletion_protection = bool(call._get_param("deletionProtection"))
    cluster.kubernetes_network_config = {"ipFamily": "ipv4", **cluster.kubernetes_network_config}

    # As on AWS, the cluster gets a group of its own that admits its members.
    group = ec2.create_security_group(f"eks-cluster-sg-{cluster.name}", "EKS created security group", vpc_id)
    group.add_tags({"aws:eks:cluster-name": cluster.name, f"kubernetes.io/cluster/{cluster.name}": "owned"})
    ec2.authorize_security_group_ingress(group.id, "-1", None, None, [], source_groups=[{"GroupId": group.id}])
    cluster.resources_vpc_config |= {"vpcId": vpc_id, "clusterSecurityGroupId": group.id}
    return answer


@around(EKSResponse)
def delete_cluster(original: Method, call: Any) -> Any:
    if cluster_of(call).deletion_protection:
        raise ServiceException("InvalidRequestException", "The cluster has deletion protection enabled")
    answer = original(call)
    group_id = answer.result["cluster"].resources_vpc_config["clusterSecurityGroupId"]
    for groups in ec2_backends[call.current_account][call.region].groups.values():
        groups.pop(group_id, None)
    return answer


@around(EKSResponse)
def update_cluster_config(original: Method, call: Any) -> Any:
    cluster, change = cluster_of(call), body_of(call)
    network = cluster.resources_vpc_config | change.get("resourcesVpcConfig", {})
    original(call)
    cluster.resources_vpc_config = network
    cluster.access_config |= change.get("accessConfig", {})
    cluster.deletion_protection = change.get("deletionProtection", cluster.deletion_protection)
    return updated()


@missing(EKSResponse)
def update_cluster_version(call: Any) -> Any:
    cluster_of(call).version = body_of(call)["version"]
    return updated()


@missing(EKSResponse)
def describe_update(call: Any) -> Any:
    cluster_of(call)
    return updated(call.uri_match["updateId"])


@around(EKSResponse)
def create_nodegroup(original: Method, call: Any) -> Any:
    answer = original(call)
    group = answer.result["nodegroup"]
    group.remote_access = call._get_param("remoteAccess")
    group.update_config = call._get_param("updateConfig")
    group.version = call._get_param("version") or cluster_of(call).version
    if group.launch_template:
        group.disk_size = None
    if group.launch_template and group.scaling_config["desiredSize"] and _has_unusable_key(call, group.launch_template):
        # EKS takes the call, and fails the group when its nodes do not start.
        issue = {"code": "NodeCreationFailure", "message": "The key of the nodes' disks is not enabled"}
        group.status, group.health = "CREATE_FAILED", {"issues": [issue]}
    return answer


def _has_unusable_key(call: Any, named: dict[str, str]) -> bool:
    template = ec2_backends[call.current_account][call.region].launch_templates.get(named.get("id"))
    disks = template.latest_version().data.get("BlockDeviceMappings", ()) if template else ()
    used = {disk.get("Ebs", {}).get("KmsKeyId") for disk in disks}
    keys = kms_backends[call.current_account][call.region].keys.values()
    return any(key.arn in used and not key.enabled for key in keys)


@missing(EKSResponse)
def update_nodegroup_version(call: Any) -> Any:
    cluster, change = cluster_of(call), body_of(call)
    group = call.eks_backend.describe_nodegroup(cluster.name, call.uri_match["nodegroupName"])
    group.version = change.get("version", cluster.version)
    if "launchTemplate" in change:
        group.launch_template |= change["launchTemplate"]
    return updated()


@instead(EKSResponse)
def tag_resource(call: Any) -> Any:
    _tags(call).update(body_of(call)["tags"])
    return EmptyResult()


@instead(EKSResponse)
def untag_resource(call: Any) -> Any:
    for key in call.querystring.get("tagKeys", ()):
        _tags(call).pop(key, None)
    return EmptyResult()


@instead(EKSResponse)
def list_tags_for_resource(call: Any) -> Any:
    return ActionResult({"tags": _tags(call)})


def _tags(call: Any) -> Any:
    arn = unquote(call.path).removeprefix("/tags/")
    for cluster in call.eks_backend.clusters.values():
        if arn in extra(cluster, "tags"):
            return extra(cluster, "tags")[arn]
        for tagged in (cluster, *cluster.nodegroups.values(), *cluster.fargate_profiles.values()):
            if tagged.arn == arn:
                return tagged.tags
    raise ServiceException("NotFoundException", f"{arn} was not found")
