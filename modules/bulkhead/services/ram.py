"""AWS Resource Access Manager: what is shared with whom."""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import product

from bulkhead.services.base.facts import Share
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

_BY_POLICY = "its resource policy"
# RAM lists a share for each resource policy. Those of other services are judged as policies, by their own modules.
_JUDGED_AS_SHARES = ("network-firewall", "vpc-lattice")


def read_resource_policy(plan: Plan, resource: PlannedResource) -> None:
    """State the shares of a resource policy that does nothing but offer its `resourceArn` to others."""
    for statement in values_at(json.loads(resource["policy"]), "Statement"):
        if statement["Effect"] == "Allow":
            principals = list(values_at(statement.get("Principal"), "AWS"))
            if not principals or ("*" in principals and statement.get("Condition")):
                raise CannotReadError("its policy does not name the accounts that it shares with")
            plan.state(resource, *(Share(resource["resourceArn"], principal, _BY_POLICY) for principal in principals))


def _share(plan: Plan, resource: PlannedResource) -> None:
    name = resource.name if "name" in resource.unknown else resource["name"]
    share = {"By": f"the resource share {name}", "Resources": [], "Principals": []}
    plan.remember(share, resource["arn"], resource.id)


def _extend(plan: Plan, resource: PlannedResource, arns: Iterable[str], principals: Iterable[str]) -> None:
    """Add resources and principals to a share, and state each pair that is new."""
    share, arns, principals = plan.known(resource["resourceShareArn"]), list(arns), list(principals)
    if not all(arn.startswith("arn:") for arn in arns):
        raise CannotReadError("what it shares is secret, or is not an ARN")
    share["Principals"] += principals
    pairs = (*product(share["Resources"], principals), *product(arns, share["Principals"]))
    share["Resources"] += arns
    plan.state(resource, *(Share(arn, principal, share["By"]) for arn, principal in pairs))


def _resource_association(plan: Plan, resource: PlannedResource) -> None:
    _extend(plan, resource, [resource["resourceArn"]], ())


def _principal_association(plan: Plan, resource: PlannedResource) -> None:
    _extend(plan, resource, (), [resource.values["principal"]])


def _exclusive_associations(plan: Plan, resource: PlannedResource) -> None:
    """Add what is listed. What other resources associate stays, since their next update would bring it back."""
    _extend(plan, resource, resource["resourceArns"] or (), resource["principals"] or ())


def _accepter(plan: Plan, resource: PlannedResource) -> None:
    """Make sure that the share is in the plan, where it is judged."""
    plan.known(resource["shareArn"])


def _associated(caller: Calls, kind: str) -> dict[str, list[str]]:
    """Return the resources or the principals of each of the account's shares, by the share's ARN."""
    by_share = defaultdict(list)
    for entry in caller.listed(
        "ram get_resource_share_associations", "resourceShareAssociations", associationType=kind
    ):
        if entry["status"] in ("ASSOCIATED", "ASSOCIATING"):
            by_share[entry["resourceShareArn"]].append(entry["associatedEntity"])
    return by_share


def _list_shares(caller: Calls) -> Listed:
    listed: list[Item] = caller.listed("ram get_resource_shares", "resourceShares", resourceOwner="SELF")
    if not (shares := [share for share in listed if share["status"] in ("ACTIVE", "PENDING")]):
        return
    arns, principals = _associated(caller, "RESOURCE"), _associated(caller, "PRINCIPAL")
    for share in shares:
        for arn, principal in product(arns[share["resourceShareArn"]], principals[share["resourceShareArn"]]):
            if share.get("featureSet") != "CREATED_FROM_POLICY":
                yield Share(arn, principal, f"the resource share {share['name']}")
            elif arn.split(":")[2] in _JUDGED_AS_SHARES:
                yield Share(arn, principal, _BY_POLICY)


SERVICE = Service(
    "Resource Access Manager",
    {
        "ram.ResourceShare": Modelled(
            _share,
            id="{arn}",
            arn="ram:{region}:{account}:resource-share/{digest}",
            # Each principal is judged as if it had accepted, and had every permission that can be shared.
            despite=("allowExternalPrincipals", "permissionArns", "resourceShareConfiguration"),
        ),
        "ram.ResourceAssociation": Modelled(_resource_association),
        "ram.PrincipalAssociation": Modelled(_principal_association),
        "ram.ResourceShareAssociationsExclusive": Modelled(_exclusive_associations),
        "ram.ResourceShareAccepter": Modelled(_accepter),
        "ram.Permission": Harmless(
            "It only narrows a share, which is judged as if it gave everything.", despite=("policyTemplate",)
        ),
        "ram.SharingWithOrganization": Harmless("It shares nothing, and only spares later shares an invitation."),
    },
    clients=("ram",),
    regional=(_list_shares,),
    permissions=("ram:GetResourceShareAssociations", "ram:GetResourceShares"),
)
