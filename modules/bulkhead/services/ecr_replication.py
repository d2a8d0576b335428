"""Amazon ECR: the registries that a registry copies its images to."""

from collections.abc import Iterator

from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service

IN_A_SANDBOX = "ecr-replication"
"""A sandbox lists this among its services if one of its registries replicates."""


def _replication_facts(settings: Item) -> Iterator[Transfer]:
    """Yield the transfers of a registry's replication, whose fields AWS and the provider name alike."""
    for rule in values_at(settings, "replicationConfiguration.rules"):
        for prefix in list(values_at(rule, "repositoryFilters.filter")) or [""]:
            for target in rule["destinations"]:
                arn = f"arn:aws:ecr:{target['region']}:{target['registryId']}:repository/{prefix}*"
                yield Transfer(f"repositories {prefix}*", "replication", arn)


def _replication(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, *_replication_facts(resource.values))


def _list_replication(caller: Calls) -> Listed:
    yield from _replication_facts(caller.one("ecr describe_registry"))


SERVICE = Service(
    "ECR replication",
    {"ecr.ReplicationConfiguration": Modelled(_replication)},
    clients=(IN_A_SANDBOX,),
    regional=(_list_replication,),
    permissions=("ecr:DescribeRegistry",),
)
