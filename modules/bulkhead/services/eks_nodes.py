"""What runs an EKS cluster's pods: node groups and Fargate profiles. The listing of `eks` reads them live."""

from bulkhead.services import eks, launch_templates
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service
from bulkhead.services.base.workloads import checked_groups, checked_subnets, state_workloads

_SSH = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}


def _node_group(plan: Plan, resource: PlannedResource) -> None:
    cluster, reference = eks.cluster_of(plan, resource), resource["launchTemplate"]
    pool: Item = {
        "nodegroupArn": resource["arn"],
        "subnets": checked_subnets(plan, resource["subnetIds"]),
        "LaunchTemplateData": launch_templates.planned_data(plan, resource, reference) if reference else None,
    }
    if (access := resource["remoteAccess"] or {}).get("ec2SshKey"):
        group_id = _add_ssh_group(plan, resource, plan.known(pool["subnets"][0])["VpcId"])
        pool |= {"remoteAccess": access, "resources": {"remoteAccessSecurityGroup": group_id}}
    cluster["nodegroups"].append(pool)


def _add_ssh_group(plan: Plan, resource: PlannedResource, vpc_id: str) -> str:
    """Add the group that EKS makes for a key. It opens SSH to the internet, unless it is told whom to admit."""
    sources = checked_groups(plan, resource, resource["remoteAccess"].get("sourceSecurityGroupIds"))
    rule = {
        "UserIdGroupPairs": [{"GroupId": source} for source in sources],
        "IpRanges": [] if sources else [{"CidrIp": "0.0.0.0/0"}],
    }
    group_id = f"sg-{resource.id}"
    group = {"GroupId": group_id, "GroupName": f"eks-remoteAccess-{resource.name}", "VpcId": vpc_id}
    plan.add(resource, "SecurityGroups", group | {"IpPermissions": [_SSH | rule], "IpPermissionsEgress": []})
    return group_id


def _fargate_profile(plan: Plan, resource: PlannedResource) -> None:
    cluster = eks.cluster_of(plan, resource)
    subnet_ids = resource["subnetIds"] or cluster["resourcesVpcConfig"]["subnetIds"]
    pods = eks.fargate_pods(cluster, resource["arn"], resource["fargateProfileName"], subnet_ids)
    state_workloads(plan, resource, pods)


SERVICE = Service(
    "EKS nodes",
    {
        "eks.NodeGroup": Modelled(
            _node_group,
            arn="eks:{region}:{account}:nodegroup/{clusterName}/{id}",
            import_id=eks.in_cluster(
                "list_nodegroups",
                "nodegroups",
                lambda group, given: group.startswith(given["nodeGroupNamePrefix"]),
                "{}:{}",
            ),
        ),
        "eks.FargateProfile": Modelled(
            _fargate_profile, arn="eks:{region}:{account}:fargateprofile/{clusterName}/{fargateProfileName}/{id}"
        ),
    },
    after=("EKS", "EC2 launch templates"),
    bears_on_the_network=True,
)
