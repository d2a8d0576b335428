"""CloudWatch's Observability Access Manager: the sinks that accounts show their metrics, logs and traces to."""

from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import arn_beside, own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Modelled, Service

SINK = ResourceKind("monitoring sink", "oam", ("sink",), actions=("oam:UpdateLink",))


def _link_facts(sink: str, resource_types: list[str]) -> list[Transfer]:
    """Return a transfer for each type, such as AWS::Logs::LogGroup, so that a waiver for one covers no other."""
    return [Transfer(f"every {name}", "monitoring link", sink) for name in resource_types]


def _sink_arn(resource: PlannedResource) -> str:
    sink = required(resource, "sinkIdentifier")
    return sink if sink.startswith("arn:") else arn_beside(resource, "oam", f"sink/{sink}")


def _sink(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, own_policy(SINK, resource["arn"], None, resource["name"]))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, own_policy(SINK, _sink_arn(resource), required(resource, "policy")))


def _link(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, *_link_facts(_sink_arn(resource), list(resource["resourceTypes"])))


def _list_sinks_and_links(caller: Calls) -> Listed:
    for sink in caller.listed("oam list_sinks", "Items"):
        policy = caller.one("oam get_sink_policy", absent="ResourceNotFoundException", SinkIdentifier=sink["Arn"])
        yield own_policy(SINK, sink["Arn"], policy.get("Policy"), sink["Name"])
    for link in caller.listed("oam list_links", "Items"):
        yield from _link_facts(link["SinkArn"], link["ResourceTypes"])


SERVICE = Service(
    "Observability Access Manager",
    {
        "oam.Sink": Modelled(
            _sink,
            id="{arn}",
            arn="oam:{region}:{account}:sink/{digest}",
            outputs=lambda made: {"sinkId": made["digest"]},
        ),
        "oam.SinkPolicy": Modelled(_policy),
        "oam.Link": Modelled(_link, id="{arn}", arn="oam:{region}:{account}:link/{digest}"),
    },
    kinds=(SINK,),
    clients=("oam",),
    regional=(_list_sinks_and_links,),
    permissions=("oam:GetSinkPolicy", "oam:ListLinks", "oam:ListSinks"),
)
