"""Amazon ECS: the services whose tasks run in subnets, and the clusters that log what is run in those tasks."""

from collections.abc import Iterator

from bulkhead.services import elb
from bulkhead.services.base.facts import Entrance, Transfer, Workload
from bulkhead.services.base.inputs import bucket_arn, values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import state_workloads

_SERVICES_IN_ONE_CALL = 10


def _session_logs(name: str, configuration: Item | None) -> Iterator[Transfer]:
    for bucket in values_at(configuration, "executeCommandConfiguration.logConfiguration.s3BucketName"):
        yield Transfer(f"ECS cluster {name}", "session logs", bucket_arn(bucket))


def _cluster(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, *_session_logs(resource["name"], resource["configuration"]))
    plan.remember({"Arn": resource["arn"]}, resource.here("ECS cluster", resource["name"]))


def _tasks(arn: str, name: str, network: Item) -> Workload:
    public = network.get("assignPublicIp") in (True, "ENABLED")
    return Workload(arn, f"ECS service {name}", network["subnets"], network.get("securityGroups") or (), public)


def _service(plan: Plan, resource: PlannedResource) -> None:
    """Read a service, or a task set of one."""
    if not (network := resource["networkConfiguration"]):
        # Its tasks share the interfaces of the cluster's hosts, which are judged where the cluster is.
        plan.known(resource.here("ECS cluster", (resource["cluster"] or "default").rpartition("/")[2]))
        return
    name = resource["service"].rpartition("/")[2] if resource["service"] else resource["name"]
    state_workloads(plan, resource, _tasks(resource["arn"], name, network))
    for balancer in resource["loadBalancers"] or ():
        alternates = values_at(balancer, "advancedConfiguration.alternateTargetGroupArn")
        for group_arn in (*values_at(balancer, "targetGroupArn"), *alternates):
            elb.register_target(plan, group_arn, resource["arn"], balancer.get("containerPort"))


def _capacity_provider(plan: Plan, resource: PlannedResource) -> None:
    """Read the hosts that ECS manages itself. Those of an Auto Scaling group are judged with the group."""
    for network in values_at(resource["managedInstancesProvider"], "instanceLaunchTemplate.networkConfiguration"):
        name, groups = f"ECS capacity provider {resource['name']}", network.get("securityGroups") or ()
        state_workloads(plan, resource, Workload(resource["arn"], name, network["subnets"], groups, None, "instance"))


def _express_service(plan: Plan, resource: PlannedResource) -> None:
    if not any(values_at(resource["networkConfigurations"], "subnets")):
        name, how = resource["serviceName"] or resource.name, "ECS gives it a public URL in the default VPC"
        plan.state(resource, Entrance(f"ECS service {name}", resource["serviceArn"], how))


def _list_services(caller: Calls) -> Listed:
    for cluster_arn in caller.listed("ecs list_clusters", "clusterArns"):
        described = caller.listed(
            "ecs describe_clusters", "clusters", clusters=[cluster_arn], include=["CONFIGURATIONS"]
        )
        for cluster in described:
            yield from _session_logs(cluster["clusterName"], cluster.get("configuration"))
        arns = caller.listed("ecs list_services", "serviceArns", cluster=cluster_arn)
        for start in range(0, len(arns), _SERVICES_IN_ONE_CALL):
            batch = arns[start : start + _SERVICES_IN_ONE_CALL]
            for service in caller.listed("ecs describe_services", "services", cluster=cluster_arn, services=batch):
                owners = [service, *(service.get("taskSets") or ())]
                for network in values_at(owners, "networkConfiguration.awsvpcConfiguration"):
                    yield _tasks(service["serviceArn"], service["serviceName"], network)


SERVICE = Service(
    "ECS",
    {
        "ecs.Cluster": Modelled(_cluster, id="{arn}", arn="ecs:{region}:{account}:cluster/{name}"),
        "ecs.Service": Modelled(
            _service,
            id="{arn}",
            arn="ecs:{region}:{account}:service/{digest}/{name}",
            despite=("vpcLatticeConfigurations",),  # Who can call a service of VPC Lattice is judged there.
        ),
        "ecs.TaskSet": Modelled(_service, arn="ecs:{region}:{account}:task-set/{digest}"),
        "ecs.CapacityProvider": Modelled(
            _capacity_provider,
            id="{arn}",
            arn="ecs:{region}:{account}:capacity-provider/{name}",
            despite=("managedInstancesProvider.instanceLaunchTemplate.instanceRequirements",),  # It is the hardware.
        ),
        "ecs.ExpressGatewayService": Modelled(
            _express_service,
            outputs=lambda made: {"serviceArn": made["arn"]},
            unless=("networkConfigurations.subnets",),  # Its load balancer is then public only if the subnets are.
        ),
        "ecs.TaskDefinition": Harmless(
            "It only describes containers, and the service that runs them is judged.",
            id="{family}",
            arn="ecs:{region}:{account}:task-definition/{family}:1",
            outputs=lambda made: {"arnWithoutRevision": made["arn"].rpartition(":")[0], "revision": 1},
            despite=("networkMode",),
        ),
        "ecs.ClusterCapacityProviders": Harmless("It only says which of the account's hosts a cluster may use."),
        "ecs.AccountSettingDefault": Harmless("It only turns features of ECS on or off."),
        "ecs.Tag": Harmless("It only sets a tag."),
    },
    after=("Elastic Load Balancing",),
    bears_on_the_network=True,
    clients=("ecs",),
    regional=(_list_services,),
    permissions=("ecs:DescribeClusters", "ecs:DescribeServices", "ecs:ListClusters", "ecs:ListServices"),
)
