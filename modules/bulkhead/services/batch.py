"""AWS Batch: the compute environments in whose subnets jobs run."""

import json
from collections.abc import Iterable

from bulkhead.services import launch_templates
from bulkhead.services.base.facts import Workload
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import state_workloads

_PUBLIC_ADDRESS_PATHS = {
    "containerProperties": "networkConfiguration.assignPublicIp",
    "ecsProperties": "taskProperties.networkConfiguration.assignPublicIp",
}


def _asks_for_public_address(definition: Item) -> bool:
    return any("ENABLED" in values_at(definition.get(key), path) for key, path in _PUBLIC_ADDRESS_PATHS.items())


def _job_definition(plan: Plan, resource: PlannedResource) -> None:
    """Note a Fargate job that asks for a public address. It can be sent to any environment of its account."""
    if "FARGATE" in (resource["platformCapabilities"] or ()):
        given = {key: resource[key] for key in _PUBLIC_ADDRESS_PATHS}
        definition = {key: json.loads(value) if isinstance(value, str) else value for key, value in given.items()}
        if _asks_for_public_address(definition):
            plan.remember({"Name": resource.name}, resource.here("public", "Fargate jobs"))


def _jobs(arn: str, name: str, compute: Item, template: Item, *, public_on_fargate: bool) -> Iterable[Workload]:
    name, subnet_ids, groups = f"Batch environment {name}", compute["subnets"], compute.get("securityGroupIds") or ()
    if _is_fargate(compute):
        return [Workload(arn, name, subnet_ids, groups, public_on_fargate)]
    return launch_templates.hosts(arn, name, template, subnet_ids, groups)


def _is_fargate(compute: Item) -> bool:
    return str(compute["type"]).upper().startswith("FARGATE")


def _environment(plan: Plan, resource: PlannedResource) -> None:
    if compute := resource["computeResources"]:  # An unmanaged environment has only hosts that are judged elsewhere.
        reference = compute.get("launchTemplate")
        template = launch_templates.planned_data(plan, resource, reference) if reference else {}
        public = bool(plan.find(resource.here("public", "Fargate jobs")))
        jobs = _jobs(resource["arn"], resource["name"], compute, template, public_on_fargate=public)
        state_workloads(plan, resource, *jobs)


def _list_environments(caller: Calls) -> Listed:
    listed = caller.listed("batch describe_compute_environments", "computeEnvironments")
    environments = [environment for environment in listed if any(values_at(environment, "computeResources.subnets"))]
    public = any(_is_fargate(environment["computeResources"]) for environment in environments) and any(
        map(
            _asks_for_public_address, caller.listed("batch describe_job_definitions", "jobDefinitions", status="ACTIVE")
        )
    )
    for environment in environments:
        compute, template = environment["computeResources"], {}
        if reference := compute.get("launchTemplate"):
            named = map(reference.get, ("launchTemplateId", "launchTemplateName", "version"))
            template = launch_templates.live_data(caller, *named)
        arn, name = environment["computeEnvironmentArn"], environment["computeEnvironmentName"]
        yield from _jobs(arn, name, compute, template, public_on_fargate=public)


SERVICE = Service(
    "Batch",
    {
        "batch.JobDefinition": Modelled(
            _job_definition,
            id="{arn}",
            arn="batch:{region}:{account}:job-definition/{name}:1",
            despite=("eksProperties",),  # Its pods run on a cluster's nodes, which are judged.
        ),
        "batch.ComputeEnvironment": Modelled(
            _environment,
            id="{name}",
            arn="batch:{region}:{account}:compute-environment/{name}",
            despite=("updatePolicy",),  # It says when hosts are replaced.
        ),
        "batch.JobQueue": Harmless(
            "Only its own account can submit jobs to it.",
            id="{arn}",
            arn="batch:{region}:{account}:job-queue/{name}",
            despite=("schedulingPolicyArn",),
        ),
        "batch.SchedulingPolicy": Harmless("It only orders a queue's jobs.", despite=("fairSharePolicy",)),
    },
    after=("EC2 launch templates",),
    bears_on_the_network=True,
    clients=("batch",),
    regional=(_list_environments,),
    permissions=("batch:DescribeComputeEnvironments", "batch:DescribeJobDefinitions"),
)
