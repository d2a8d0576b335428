"""The query logs of Route 53 Resolver, which record every name that a VPC looks up."""

from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service


def _transfer(config: Item) -> Transfer:
    return Transfer(f"query log {config['Name']}", "delivery", config["DestinationArn"])


def _config(plan: Plan, resource: PlannedResource) -> None:
    config = {"Name": resource["name"], "DestinationArn": resource["destinationArn"], "OwnerId": resource.account}
    plan.state(resource, _transfer(plan.remember(config, resource.id)))


def _association(plan: Plan, resource: PlannedResource) -> None:
    """Send a VPC's queries to the destination of a configuration that another account has shared."""
    if (config := plan.known(resource["resolverQueryLogConfigId"]))["OwnerId"] != resource.account:
        plan.state(resource, _transfer(config))


def _list_configs(caller: Calls) -> Listed:
    if configs := caller.listed("route53resolver list_resolver_query_log_configs", "ResolverQueryLogConfigs"):
        associations = caller.listed(
            "route53resolver list_resolver_query_log_config_associations", "ResolverQueryLogConfigAssociations"
        )
        used, account = {association["ResolverQueryLogConfigId"] for association in associations}, account_of(caller)
        yield from (_transfer(config) for config in configs if config["OwnerId"] == account or config["Id"] in used)


SERVICE = Service(
    "Route 53 Resolver query logs",
    {
        "route53.ResolverQueryLogConfig": Modelled(
            _config, id="rqlc-{digest}", arn="route53resolver:{region}:{account}:resolver-query-log-config/{id}"
        ),
        "route53.ResolverQueryLogConfigAssociation": Modelled(_association),
    },
    clients=("route53resolver",),
    regional=(_list_configs,),
    permissions=(
        "route53resolver:ListResolverQueryLogConfigAssociations",
        "route53resolver:ListResolverQueryLogConfigs",
    ),
)
