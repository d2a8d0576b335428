"""Amazon VPC Lattice: services, the service networks that join them to VPCs, and their auth policies.

An auth policy is judged as any resource's policy is. Who reaches a service that has none is a matter of associations
and shares, which `isolation.checks.shares` follows.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from bulkhead.services import ram
from bulkhead.services.base.facts import LatticeAssociation, LatticeAuth, Transfer, Workload, from_item
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Policy, Resource, ResourceKind
from bulkhead.services.base.responses import FACTS_KEY, Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

LATTICE_SERVICE = ResourceKind("Lattice service", "vpc-lattice-svcs", parts={"/": ("service",)}, admits_anonymous=True)


def _log_transfer(name: str, destination: str) -> Transfer:
    return Transfer(f"Lattice access log {name}", "delivery", destination)


def _vpc_arn(region: str, account: str, vpc_id: str) -> str:
    return f"arn:aws:ec2:{region}:{account}:vpc/{vpc_id}"


def _remember(plan: Plan, resource: PlannedResource) -> Item:
    """Let later readers find a part of Lattice by its ID or its ARN, as each of them takes either."""
    item = {"arn": resource["arn"], "name": resource["name"], "policies": []}
    return plan.remember(item, resource.id, resource["arn"])


def _service_or_network(plan: Plan, resource: PlannedResource) -> None:
    """State how it authorises callers. The fact's list of policies is filled as the auth policies are read."""
    uses_iam, item = resource["authType"] == "AWS_IAM", _remember(plan, resource)
    plan.state(resource, LatticeAuth(item["arn"], item["name"], uses_iam, item["policies"]))


def _service_outputs(made: Item) -> Item:
    name = f"{made['name']}-{made['digest']}.vpc-lattice-svcs.{made['region']}.on.aws"
    return {"dnsEntries": [{"domainName": name, "hostedZoneId": "ZLATTICE"}]}


def _auth_policy(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["resourceIdentifier"])["policies"].append(resource.values["policy"])


def _association(plan: Plan, resource: PlannedResource, member_input: str) -> None:
    network, member = plan.known(resource["serviceNetworkIdentifier"]), plan.known(resource[member_input])
    plan.state(resource, LatticeAssociation(network["arn"], member["arn"]))


def _vpc_association(plan: Plan, resource: PlannedResource) -> None:
    network = plan.known(resource["serviceNetworkIdentifier"])
    vpc_arn = _vpc_arn(resource.region, resource.account, resource["vpcIdentifier"])
    plan.state(resource, LatticeAssociation(network["arn"], vpc_arn))


def _resource_gateway(plan: Plan, resource: PlannedResource) -> None:
    groups = resource["securityGroupIds"] or ()
    plan.state(resource, Workload(resource["arn"], resource["name"], resource["subnetIds"], groups))


def _access_log(plan: Plan, resource: PlannedResource) -> None:
    name = (plan.find(resource["resourceIdentifier"]) or {}).get("name", resource.name)
    plan.state(resource, _log_transfer(name, resource["destinationArn"]))


def _parse(responses: Responses) -> Iterator[Resource]:
    """Yield each service with the auth policies that guard it: its own, or else those of the networks that it is in.

    If both ask for IAM, a caller must pass both, so the service's own policy is the most that anyone can get.
    """
    stated = (fact for item in responses.items_of(FACTS_KEY) for fact in item["Facts"])
    by_arn, networks = dict[str, LatticeAuth](), defaultdict(list)
    for fact in (from_item(fact) for fact in stated if fact["Fact"].startswith("Lattice")):
        if isinstance(fact, LatticeAuth):
            by_arn[fact.arn] = fact
        elif isinstance(fact, LatticeAssociation):
            networks[fact.member_arn].append(fact.network_arn)
    for service in (auth for auth in by_arn.values() if ":service/" in auth.arn):
        joined = (by_arn[arn] for arn in dict.fromkeys(networks[service.arn]) if arn in by_arn)
        guards = [service] if service.uses_iam else [network for network in joined if network.uses_iam]
        policies = [Policy(f"the auth policy of {guard.arn}", text) for guard in guards for text in guard.policies]
        region, account = service.arn.split(":")[3:5]
        yield Resource(LATTICE_SERVICE, service.arn, service.name, account, region, policies)


def _list_own(caller: Calls, item: Item, auth_type: str | None) -> Listed:
    """List how a service or a network of this account authorises callers, and where its log goes."""
    by_id, uses_iam = {"resourceIdentifier": item["id"]}, auth_type == "AWS_IAM"
    found = caller.one("vpc-lattice get_auth_policy", absent="ResourceNotFoundException", **by_id) if uses_iam else {}
    yield LatticeAuth(item["arn"], item["name"], uses_iam, [found["policy"]] if found.get("policy") else [])
    for subscription in caller.listed("vpc-lattice list_access_log_subscriptions", "items", **by_id):
        yield _log_transfer(item["name"], subscription["destinationArn"])


def _list_members(caller: Calls, network: Item, account: str) -> Iterator[str]:
    by_id = {"serviceNetworkIdentifier": network["id"]}
    for entry in caller.listed("vpc-lattice list_service_network_vpc_associations", "items", **by_id):
        yield _vpc_arn(caller.region, entry.get("createdBy") or account, entry["vpcId"])
    for entry in caller.listed("vpc-lattice list_service_network_service_associations", "items", **by_id):
        yield entry["serviceArn"]
    for entry in caller.listed("vpc-lattice list_service_network_resource_associations", "items", **by_id):
        yield entry["resourceConfigurationArn"]


def _list(caller: Calls) -> Listed:
    """List the services and the networks. Both lists also have those that other accounts share with this one."""
    services = caller.listed("vpc-lattice list_services", "items")
    networks = caller.listed("vpc-lattice list_service_networks", "items")
    account = account_of(caller) if services or networks else ""
    for service in (service for service in services if f":{account}:" in service["arn"]):
        details = caller.one("vpc-lattice get_service", serviceIdentifier=service["id"])
        yield from _list_own(caller, service, details.get("authType"))
    for network in networks:
        if f":{account}:" in network["arn"]:
            details = caller.one("vpc-lattice get_service_network", serviceNetworkIdentifier=network["id"])
            yield from _list_own(caller, network, details.get("authType"))
        yield from (LatticeAssociation(network["arn"], member) for member in _list_members(caller, network, account))


_BEHIND_A_SERVICE = "It only says where a service sends what it has let in, which is judged at the service."

SERVICE = Service(
    "VPC Lattice",
    {
        "vpclattice.ServiceNetwork": Modelled(
            _service_or_network, id="sn-{digest}", arn="vpc-lattice:{region}:{account}:servicenetwork/{id}"
        ),
        "vpclattice.Service": Modelled(
            _service_or_network,
            id="svc-{digest}",
            arn="vpc-lattice:{region}:{account}:service/{id}",
            outputs=_service_outputs,
        ),
        "vpclattice.ResourceGateway": Modelled(
            _resource_gateway,
            id="rgw-{digest}",
            arn="vpc-lattice:{region}:{account}:resourcegateway/{id}",
            despite=("vpcId",),
        ),
        "vpclattice.ResourceConfiguration": Modelled(
            _remember,
            id="rcfg-{digest}",
            arn="vpc-lattice:{region}:{account}:resourceconfiguration/{id}",
            despite=("allowAssociationToShareableServiceNetwork",),  # Each association is judged.
        ),
        "vpclattice.AuthPolicy": Modelled(_auth_policy),
        "vpclattice.ResourcePolicy": Modelled(ram.read_resource_policy, despite=("policy",)),
        "vpclattice.ServiceNetworkServiceAssociation": Modelled(
            partial(_association, member_input="serviceIdentifier")
        ),
        "vpclattice.ServiceNetworkResourceAssociation": Modelled(
            partial(_association, member_input="resourceConfigurationIdentifier")
        ),
        # An association's groups filter only the clients in its own VPC, whose owner can change them.
        "vpclattice.ServiceNetworkVpcAssociation": Modelled(_vpc_association),
        "vpclattice.AccessLogSubscription": Modelled(_access_log, despite=("serviceNetworkLogType",)),
        "vpclattice.Listener": Harmless(_BEHIND_A_SERVICE, outputs=lambda made: {"listenerId": made["id"]}),
        "vpclattice.ListenerRule": Harmless(_BEHIND_A_SERVICE),
        "vpclattice.TargetGroup": Harmless(
            _BEHIND_A_SERVICE,
            id="tg-{digest}",
            arn="vpc-lattice:{region}:{account}:targetgroup/{id}",
            despite=("config.vpcIdentifier",),
        ),
        "vpclattice.TargetGroupAttachment": Harmless(_BEHIND_A_SERVICE),
        "vpclattice.DomainVerification": Harmless("It only proves who owns a domain."),
    },
    after=("VPC",),
    kinds=(LATTICE_SERVICE,),
    clients=("vpc-lattice",),
    regional=(_list,),
    permissions=(
        "vpc-lattice:GetAuthPolicy",
        "vpc-lattice:GetService",
        "vpc-lattice:GetServiceNetwork",
        "vpc-lattice:ListAccessLogSubscriptions",
        "vpc-lattice:ListServiceNetworkResourceAssociations",
        "vpc-lattice:ListServiceNetworkServiceAssociations",
        "vpc-lattice:ListServiceNetworkVpcAssociations",
        "vpc-lattice:ListServiceNetworks",
        "vpc-lattice:ListServices",
    ),
    parse=_parse,
)
