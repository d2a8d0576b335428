"""AWS Glue: the policy of the Data Catalog, and the subnets that jobs and crawlers connect from."""

from bulkhead.services import lake_formation
from bulkhead.services.base.facts import ResourcePolicy, Workload
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.own_policies import own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

CATALOG = ResourceKind(
    "Glue catalog",
    "glue",
    parts={
        "table/": ("table",),
        "database/": ("database",),
        "catalog": ("rootcatalog", "catalog"),
        "connection/": ("connection",),
        "registry/": ("registry",),
        "schema/": ("schema",),
        "userDefinedFunction/": ("userdefinedfunction",),
    },
)
"""One policy governs all these, whose ARNs have only the region and the account in common."""

_ARN = "glue:{region}:{account}:"
_IN_THE_CATALOG = "It is only metadata, which is as private as the catalog."
_UNDER_ITS_ROLE = "It reads and writes only what its role may."


def _policy_fact(region: str, account: str, document: str) -> ResourcePolicy:
    return own_policy(CATALOG, f"arn:aws:glue:{region}:{account}:", document, f"{region}/")


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _policy_fact(resource.region, resource.account, required(resource, "policy")))


def _default_permissions(plan: Plan, resource: PlannedResource) -> None:
    for key in ("createDatabaseDefaultPermissions", "createTableDefaultPermissions"):
        for given in resource[key] or ():
            for principal in values_at(given, "principal.dataLakePrincipalIdentifier"):
                on = f"whatever is new in {resource['name']}"
                lake_formation.state_permissions(plan, resource, principal, given["permissions"], on)


def _connection(plan: Plan, resource: PlannedResource) -> None:
    place = resource["physicalConnectionRequirements"] or {}
    if subnet_id := place.get("subnetId"):
        name, groups = f"Glue connection {resource['name']}", place.get("securityGroupIdLists") or []
        plan.state(resource, Workload(resource["arn"], name, [subnet_id], groups))


def _list_policy(caller: Calls) -> Listed:
    if document := caller.one("glue get_resource_policy", absent="EntityNotFoundException").get("PolicyInJson"):
        yield _policy_fact(caller.region, account_of(caller), document)


SERVICE = Service(
    "Glue",
    {
        "glue.ResourcePolicy": Modelled(_policy),
        "glue.Catalog": Modelled(
            _default_permissions,
            holds_data=True,
            arn=_ARN + "catalog/{name}",
            despite=("overwriteChildResourcePermissionsWithDefault",),  # It hands down the defaults, which are read.
        ),
        "glue.CatalogDatabase": Modelled(
            _default_permissions, holds_data=True, id="{account}:{name}", arn=_ARN + "database/{name}"
        ),
        "glue.Connection": Modelled(
            _connection,
            id="{account}:{name}",
            arn=_ARN + "connection/{name}",
            despite=("authenticationConfiguration",),  # These are the credentials that it presents.
        ),
        "glue.CatalogTable": Harmless(_IN_THE_CATALOG, holds_data=True, arn=_ARN + "table/{databaseName}/{name}"),
        "glue.CatalogTableOptimizer": Harmless(_UNDER_ITS_ROLE),
        "glue.Classifier": Harmless("It only recognises formats."),
        "glue.Crawler": Harmless(
            "It reads only what its role may, and its policies say when to update tables.",
            id="{name}",
            arn=_ARN + "crawler/{name}",
            despite=("lakeFormationConfiguration.accountId", "recrawlPolicy", "schemaChangePolicy"),
        ),
        "glue.DataCatalogEncryptionSettings": Harmless("It only encrypts the catalog."),
        "glue.DataQualityRuleset": Harmless("It only holds rules to test a table by."),
        "glue.DevEndpoint": Unmodelled("give whoever has one of its SSH keys a shell with its role, from the internet"),
        "glue.Job": Harmless(_UNDER_ITS_ROLE, id="{name}", arn=_ARN + "job/{name}"),
        "glue.MLTransform": Harmless(_UNDER_ITS_ROLE, holds_data=True),
        "glue.Partition": Harmless(_IN_THE_CATALOG),
        "glue.PartitionIndex": Harmless(_IN_THE_CATALOG),
        "glue.Registry": Harmless(_IN_THE_CATALOG, holds_data=True, id="{arn}", arn=_ARN + "registry/{registryName}"),
        "glue.Schema": Harmless(_IN_THE_CATALOG, holds_data=True),
        "glue.SecurityConfiguration": Harmless("It only says how jobs encrypt what they write.", id="{name}"),
        "glue.Trigger": Harmless("It only starts the account's own jobs and crawlers."),
        "glue.UserDefinedFunction": Harmless(_IN_THE_CATALOG),
        "glue.Workflow": Harmless("It only groups triggers.", id="{name}", arn=_ARN + "workflow/{name}"),
    },
    kinds=(CATALOG,),
    clients=("glue",),
    regional=(_list_policy,),
    permissions=("glue:GetResourcePolicy",),
)
