"""Amazon EKS: clusters, their node groups, and who may use their APIs."""

from collections.abc import Callable, Iterator
from typing import Any

from bulkhead.services.base.import_ids import Finder, repeatable
from bulkhead.services.base.listing import INCLUDE_HIDDEN, Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, shared_resource_from
from bulkhead.services.base.responses import Gap, Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.vpc_filters import add_default_group

CLUSTER = ResourceKind("cluster", "eks", actions=("eks:AccessKubernetesApi",), is_shared=True)


def _cluster(plan: Plan, resource: PlannedResource) -> None:
    config = {"endpointPrivateAccess": False, "endpointPublicAccess": True} | resource["vpcConfig"]
    vpc_id = plan.known(config["subnetIds"][0])["VpcId"]
    add_default_group(plan, resource, config["clusterSecurityGroupId"], f"eks-cluster-sg-{resource['name']}", vpc_id)
    cluster = {
        "name": resource["name"],
        "arn": resource["arn"],
        "resourcesVpcConfig": config,
        "accessConfig": resource["accessConfig"],
        "identity": {"oidc": resource["identities"][0]["oidcs"][0]},
        "nodegroups": [],
        "accessEntries": [],
    }
    plan.add(resource, "EksClusters", cluster, resource.here("cluster", resource["name"]))


def _cluster_outputs(made: Item) -> Item:
    issuer = f"https://oidc.eks.{made['region']}.amazonaws.com/id/{made['digest']}"
    return {
        "vpcConfig": {"clusterSecurityGroupId": f"sg-{made['digest']}"},
        "identities": [{"oidcs": [{"issuer": issuer}]}],
    }


def _node_group(plan: Plan, resource: PlannedResource) -> None:
    template = plan.known(resource["launchTemplate"]["id"]) if resource["launchTemplate"] else None
    pool = {"nodegroupArn": resource["arn"], "subnets": resource["subnetIds"], "LaunchTemplateData": template}
    plan.known(resource.here("cluster", resource["clusterName"]))["nodegroups"].append(pool)


def _access_entry(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource.here("cluster", resource["clusterName"]))["accessEntries"].append(resource["principalArn"])


def _list_clusters(caller: Calls) -> Listed:
    clusters = []
    for name in caller.listed("eks list_clusters", "clusters"):
        cluster = caller.one("eks describe_cluster", name=name)["cluster"]
        pools = caller.listed("eks list_nodegroups", "nodegroups", clusterName=name)
        has_entries = (cluster.get("accessConfig") or {}).get("authenticationMode", "CONFIG_MAP") != "CONFIG_MAP"
        entries = caller.listed("eks list_access_entries", "accessEntries", clusterName=name) if has_entries else []
        clusters.append(
            cluster
            | {"nodegroups": [_describe_node_group(caller, name, pool) for pool in pools], "accessEntries": entries}
        )
    yield "EksClusters", clusters


def _describe_node_group(caller: Calls, cluster: str, name: str) -> Item:
    """Describe a node group, with the version of the launch template that it uses."""
    pool: Item = caller.one("eks describe_nodegroup", clusterName=cluster, nodegroupName=name)["nodegroup"]
    if template := pool.get("launchTemplate"):
        [version] = caller.listed(
            "ec2 describe_launch_template_versions",
            "LaunchTemplateVersions",
            LaunchTemplateId=template["id"],
            Versions=[template.get("version", "$Default")],
            **INCLUDE_HIDDEN,
        )
        pool["LaunchTemplateData"] = version["LaunchTemplateData"]
    return pool


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("EksClusters"):
        yield shared_resource_from(responses, CLUSTER, item["arn"], item["name"], item, "accessEntries")
        if (item.get("accessConfig") or {}).get("authenticationMode") != "API":
            why = "its aws-auth ConfigMap can admit any account's role, and only Kubernetes shows it"
            responses.opaque["iam"].add(Gap(responses.current.account, f"cluster {item['name']}", why))


def _in_cluster(call: str, key: str, matches: Callable[[Any, Item], object], form: str) -> Finder:
    """Return a finder among the children of an EKS cluster. `form` builds an ID from the cluster and the child."""

    def find(caller: Calls, inputs: Item) -> Iterator[str]:
        listed = caller.listed(f"eks {call}", key, clusterName=inputs["clusterName"])
        return (form.format(inputs["clusterName"], entry) for entry in listed if matches(entry, inputs))

    return find


SERVICE = Service(
    "EKS",
    {
        "eks.Cluster": Modelled(
            _cluster,
            holds_data=True,
            arn="eks:{region}:{account}:cluster/{name}",
            outputs=_cluster_outputs,
            import_id=lambda caller, inputs: {inputs["name"]} & set(caller.listed("eks list_clusters", "clusters")),
            is_encrypted=lambda resource: resource["encryptionConfig"],
        ),
        "eks.NodeGroup": Modelled(
            _node_group,
            arn="eks:{region}:{account}:nodegroup/{clusterName}/{id}",
            import_id=_in_cluster(
                "list_nodegroups",
                "nodegroups",
                lambda group, given: group.startswith(given["nodeGroupNamePrefix"]),
                "{}:{}",
            ),
        ),
        "eks.AccessEntry": Modelled(
            _access_entry,
            import_id=_in_cluster(
                "list_access_entries",
                "accessEntries",
                lambda principal, given: principal == given["principalArn"],
                "{}:{}",
            ),
        ),
        "eks.AccessPolicyAssociation": Harmless(
            "It works only for a principal that has an access entry, which is judged.", import_id=repeatable
        ),
        "eks.Addon": Harmless(
            "It runs in the cluster's own nodes.",
            import_id=_in_cluster("list_addons", "addons", lambda addon, given: addon == given["addonName"], "{}:{}"),
        ),
        "eks.PodIdentityAssociation": Harmless(
            "Its role is in the cluster's own account.",
            import_id=_in_cluster(
                "list_pod_identity_associations",
                "associations",
                lambda association, given: all(
                    association[key] == given[key] for key in ("namespace", "serviceAccount")
                ),
                "{0},{1[associationId]}",
            ),
        ),
    },
    after=("EC2",),
    bears_on_the_network=True,
    kinds=(CLUSTER,),
    clients=("eks",),
    regional=(_list_clusters,),
    keys=("EksClusters",),
    parse=_parse,
)
