"""Amazon MQ: brokers, which run in subnets or on the internet."""

from collections.abc import Sequence

from bulkhead.services.base.facts import Entrance, Workload
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import state_workloads


def _fact(
    arn: str, name: str, engine: str, subnet_ids: Sequence[str], group_ids: Sequence[str], *, public: bool
) -> Entrance | Workload:
    if public and engine.lower() == "rabbitmq":  # Such a broker is outside the VPC, where no security group guards it.
        return Entrance(f"broker {name}", arn, "it is publicly accessible")
    return Workload(arn, f"broker {name}", subnet_ids, group_ids, public)


def _broker(plan: Plan, resource: PlannedResource) -> None:
    settings = (resource[key] for key in ("arn", "brokerName", "engineType", "subnetIds", "securityGroups"))
    fact = _fact(*settings, public=bool(resource["publiclyAccessible"]))
    if isinstance(fact, Workload):
        state_workloads(plan, resource, fact)
    else:
        plan.state(resource, fact)


def _list_brokers(caller: Calls) -> Listed:
    for summary in caller.listed("mq list_brokers", "BrokerSummaries"):
        broker = caller.one("mq describe_broker", BrokerId=summary["BrokerId"])
        yield _fact(
            broker["BrokerArn"],
            broker["BrokerName"],
            broker["EngineType"],
            broker.get("SubnetIds", ()),
            broker.get("SecurityGroups", ()),
            public=bool(broker.get("PubliclyAccessible")),
        )


SERVICE = Service(
    "MQ",
    {
        "mq.Broker": Modelled(
            _broker,
            holds_data=True,
            id="b-{digest}",
            arn="mq:{region}:{account}:broker:{brokerName}:{id}",
            # A replica is in the same account, and a user must first reach the broker over the network.
            despite=("dataReplicationMode", "dataReplicationPrimaryBrokerArn", "ldapServerMetadata", "users"),
        ),
        "mq.Configuration": Harmless(
            "It only tunes the engine.", id="c-{digest}", outputs=lambda made: {"latestRevision": 1}
        ),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    clients=("mq",),
    regional=(_list_brokers,),
    permissions=("mq:DescribeBroker", "mq:ListBrokers"),
)
