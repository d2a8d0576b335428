"""Amazon EventBridge Schemas: the policies of registries."""

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import arn_beside, own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Harmless, Modelled, Service

REGISTRY = ResourceKind("schema registry", "schemas", ("registry",))
SCHEMAS = ResourceKind("schemas of registry", "schemas", parts={"/": ("schema",)})


def _policy_facts(arn: str, document: str) -> list[ResourcePolicy]:
    return [own_policy(REGISTRY, arn, document), own_policy(SCHEMAS, arn.replace(":registry/", ":schema/"), document)]


def _policy(plan: Plan, resource: PlannedResource) -> None:
    arn = arn_beside(resource, "schemas", f"registry/{resource['registryName']}")
    plan.state(resource, *_policy_facts(arn, required(resource, "policy")))


def _list_registries(caller: Calls) -> Listed:
    for registry in caller.listed("schemas list_registries", "Registries", Scope="LOCAL"):
        asked = {"absent": "NotFoundException", "RegistryName": registry["RegistryName"]}
        if document := caller.one("schemas get_resource_policy", **asked).get("Policy"):
            yield from _policy_facts(registry["RegistryArn"], document)


SERVICE = Service(
    "EventBridge Schemas",
    {
        "schemas.RegistryPolicy": Modelled(_policy),
        "schemas.Registry": Harmless(
            "It admits nobody until it has a policy.", id="{name}", arn="schemas:{region}:{account}:registry/{name}"
        ),
        "schemas.Schema": Harmless("A schema is as private as its registry."),
        "schemas.Discoverer": Harmless("It only writes the schemas of a bus's events, in the same account."),
    },
    kinds=(REGISTRY, SCHEMAS),
    clients=("schemas",),
    regional=(_list_registries,),
    permissions=("schemas:GetResourcePolicy", "schemas:ListRegistries"),
)
