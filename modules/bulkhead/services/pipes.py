"""Amazon EventBridge Pipes: where each pipe sends what it reads."""

from bulkhead.services.base.destinations import transfers_at
from bulkhead.services.base.facts import Transfer, Workload
from bulkhead.services.base.inputs import bucket_arn, values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import Modelled, Service
from bulkhead.services.eventbridge import task_workloads

_DESTINATIONS = {
    "enrichment": "enrichment",
    "logConfiguration.cloudwatchLogsLogDestination.logGroupArn": "log",
    "logConfiguration.firehoseLogDestination.deliveryStreamArn": "log",
    "sourceParameters.dynamodbStreamParameters.deadLetterConfig.arn": "dead letter",
    "sourceParameters.kinesisStreamParameters.deadLetterConfig.arn": "dead letter",
    "target": "output",
}
_TASKS = "targetParameters.ecsTaskParameters.networkConfiguration.awsVpcConfiguration"
"""`task_workloads` reads this block."""


def _pipe(plan: Plan, resource: PlannedResource) -> None:
    what = f"pipe {resource['name']}"
    plan.state(resource, *transfers_at(resource.values, what, _DESTINATIONS), *task_workloads(resource, what, _TASKS))
    for log in values_at(resource.values, "logConfiguration.s3LogDestination"):
        plan.state(resource, Transfer(what, "log", bucket_arn(log["bucketName"]), log["bucketOwner"]))
    for place in values_at(resource.values, "sourceParameters.selfManagedKafkaParameters.vpc"):
        plan.state(resource, Workload(resource["arn"], what, place["subnets"], place.get("securityGroups") or []))


def _list_pipes(caller: Calls) -> Listed:
    for pipe in caller.listed("pipes list_pipes", "Pipes"):
        yield from transfers_at(pipe, f"pipe {pipe['Name']}", {"Enrichment": "enrichment", "Target": "output"})


SERVICE = Service(
    "EventBridge Pipes",
    {"pipes.Pipe": Modelled(_pipe, id="{name}", arn="pipes:{region}:{account}:pipe/{name}", despite=(_TASKS,))},
    clients=("pipes",),
    regional=(_list_pipes,),
    permissions=("pipes:ListPipes",),
)
