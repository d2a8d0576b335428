"""Amazon OpenSearch Service: search domains, which are in subnets or on the internet, and their access policies."""

import json
from collections.abc import Iterable, Sequence

from bulkhead.services.base.facts import Entrance, ResourcePolicy, Workload
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind, allow
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled
from bulkhead.services.base.workloads import state_workloads

_CREATE_ENDPOINT = "es:CreateVpcEndpoint"
SEARCH_DOMAIN = ResourceKind(
    "search domain",
    "es",
    parts={"/": ("domain",)},
    actions=("es:ESCrossClusterGet", "es:ESHttpGet", "es:ESHttpPost", _CREATE_ENDPOINT),
    admits_anonymous=True,
)


def _name_in(arn: str) -> str:
    return arn.rpartition("/")[2]


def _nodes(arn: str, subnet_ids: Sequence[str], group_ids: Sequence[str]) -> Workload:
    name = _name_in(arn)
    return Workload(arn, f"search domain {name}", subnet_ids, group_ids, interface_description=f"ES {name}")


def _entrance(arn: str) -> Entrance:
    return Entrance(f"search domain {_name_in(arn)}", arn, "it is in no VPC, so its endpoint is public")


def _policy_fact(arn: str, policy: object, *, in_vpc: bool) -> ResourcePolicy:
    document = _without_open_statements(policy) if in_vpc and policy else policy or None
    return ResourcePolicy(SEARCH_DOMAIN.name, arn, _name_in(arn), document, replaces=True)


def _without_open_statements(policy: object) -> object:
    """Drop the statements that allow everyone. In a VPC they are AWS's way to leave access to the security groups."""
    try:
        document = json.loads(policy) if isinstance(policy, str) else policy
    except ValueError:  # The evaluator reports a policy that it cannot read.
        return policy
    if not isinstance(document, dict) or "Statement" not in document:
        return policy
    kept = [statement for statement in values_at(document, "Statement") if not _allows_everyone(statement)]
    return document | {"Statement": kept} if kept else None


def _allows_everyone(statement: object) -> bool:
    return (
        isinstance(statement, dict)
        and statement.get("Effect") == "Allow"
        and statement.get("Principal") in ("*", {"AWS": "*"}, {"AWS": ["*"]})
        and not statement.get("Condition")
    )


def _endpoint_access(arn: str, accounts: Iterable[str]) -> ResourcePolicy:
    statements = [allow({"AWS": account}, [_CREATE_ENDPOINT]) for account in accounts]
    document = {"Statement": statements} if statements else None
    return ResourcePolicy(SEARCH_DOMAIN.name, arn, _name_in(arn), document, "authorised principals")


def _arn_of_domain(resource: PlannedResource) -> str:
    return f"arn:aws:es:{resource.region}:{resource.account}:domain/{resource['domainName']}"


def _domain(plan: Plan, resource: PlannedResource) -> None:
    arn, options = _arn_of_domain(resource), resource["vpcOptions"]
    plan.remember({"InVpc": bool(options)}, resource.here("search domain", resource["domainName"]))
    if options:
        state_workloads(plan, resource, _nodes(arn, options["subnetIds"], options.get("securityGroupIds")))
    else:
        plan.state(resource, _entrance(arn))
    _domain_policy(plan, resource)


def _domain_policy(plan: Plan, resource: PlannedResource) -> None:
    arn, policy = _arn_of_domain(resource), resource["accessPolicies"]
    name = resource.here("search domain", resource["domainName"])
    if not plan.find(name):  # Those whom the policy names are judged. What "everyone" means depends on the domain.
        plan.state(resource, _policy_fact(arn, policy, in_vpc=True))
    plan.state(resource, _policy_fact(arn, policy, in_vpc=plan.known(name)["InVpc"]))


def _endpoint_authorization(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _endpoint_access(_arn_of_domain(resource), [resource["account"]]))


def _endpoint(plan: Plan, resource: PlannedResource) -> None:
    """Read a client's endpoint. For another account's domain it needs an authorisation, which is judged."""
    name, options = f"endpoint of search domain {_name_in(resource['domainArn'])}", resource["vpcOptions"]
    state_workloads(plan, resource, Workload(resource.id, name, options["subnetIds"], options.get("securityGroupIds")))


def _list_domains(caller: Calls) -> Listed:
    for summary in caller.listed("opensearch list_domain_names", "DomainNames"):
        name = summary["DomainName"]
        domain = caller.one("opensearch describe_domain", DomainName=name)["DomainStatus"]
        arn, options = domain["ARN"], domain.get("VPCOptions") or {}
        in_vpc = bool(options.get("SubnetIds"))
        yield _nodes(arn, options["SubnetIds"], options.get("SecurityGroupIds", ())) if in_vpc else _entrance(arn)
        yield _policy_fact(arn, domain.get("AccessPolicies"), in_vpc=in_vpc)
        if in_vpc:
            listed = caller.listed("opensearch list_vpc_endpoint_access", "AuthorizedPrincipalList", DomainName=name)
            accounts = [entry["Principal"] for entry in listed if entry["PrincipalType"] == "AWS_ACCOUNT"]
            yield _endpoint_access(arn, accounts)


def domain_row(*despite: str) -> Modelled:
    """Return the row of a domain. `despite` adds to the inputs that were found to let nobody in."""
    return Modelled(
        _domain,
        holds_data=True,
        id="{arn}",
        arn="es:{region}:{account}:domain/{domainName}",
        outputs=lambda made: {"endpoint": f"{made['domainName']}.{made['region']}.es.amazonaws.com"},
        despite=("domainEndpointOptions.tlsSecurityPolicy", "vpcOptions.vpcId", *despite),
    )


DOMAIN_POLICY = Modelled(_domain_policy, despite=("accessPolicies",))
ENDPOINT = Modelled(_endpoint, id="aos-{digest}", despite=("vpcOptions",))
SAML_OPTIONS = Harmless("It signs in its owner's people, among those whom the network and the policy let in.")
_PACKAGE = Harmless("It only gives a domain a dictionary or a plugin.")

SERVICE = Service(
    "OpenSearch",
    {
        # Fine-grained access control applies only to those whom the network and the policy have let in.
        "opensearch.Domain": domain_row("advancedSecurityOptions"),
        "opensearch.DomainPolicy": DOMAIN_POLICY,
        "opensearch.AuthorizeVpcEndpointAccess": Modelled(_endpoint_authorization),
        "opensearch.VpcEndpoint": ENDPOINT,
        "opensearch.DomainSamlOptions": SAML_OPTIONS,
        "opensearch.Package": _PACKAGE,
        "opensearch.PackageAssociation": _PACKAGE,
        "opensearch.Application": Unmodelled("show a domain's data at a public address, to users of Identity Center"),
        "opensearch.InboundConnectionAccepter": Unmodelled("let another account's domain search or copy this one"),
        "opensearch.OutboundConnection": Unmodelled("search or copy another account's domain"),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    kinds=(SEARCH_DOMAIN,),
    clients=("opensearch", "es"),
    regional=(_list_domains,),
    permissions=("es:DescribeDomain", "es:ListDomainNames", "es:ListVpcEndpointAccess"),
)
