"""AWS Organizations: the accounts, their units, the policies above them, and who administers them."""

import re
from collections.abc import Iterator

from bulkhead.services.base.administrators import administration
from bulkhead.services.base.documents import json_object, one_or_many
from bulkhead.services.base.facts import Delegation
from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.iam import EVERYTHING, add_administrator_role
from bulkhead.spec.names import BOOTSTRAP_ROLE

_TREE = "the organisation"
_ATTACHED_EVERYWHERE = ("p-FullAWSAccess", "p-RCPFullAWSAccess")
_SCP = "SERVICE_CONTROL_POLICY"
_POLICY_TYPES = ("SERVICE_CONTROL_POLICY", "RESOURCE_CONTROL_POLICY")


def _organization(plan: Plan, resource: PlannedResource) -> None:
    root = resource["roots"][0]["id"]
    full_access = {"Name": "FullAWSAccess", "Type": _SCP, "Content": EVERYTHING, "Targets": [root, resource.account]}
    tree = {
        "Organization": {"Id": resource.id, "MasterAccountId": resource.account},
        "Root": {
            "Id": root,
            "PolicyTypes": [{"Type": kind, "Status": "ENABLED"} for kind in resource["enabledPolicyTypes"] or ()],
        },
        "Accounts": [{"Id": resource.account, "Name": "management"}],
        "Parents": {resource.account: root},
        "Policies": [full_access],
    }
    plan.add(resource, "OrganizationTree", tree, _TREE)


def _child(plan: Plan, resource: PlannedResource) -> None:
    """Put a unit or an account in the tree. AWS attaches FullAWSAccess to each.

    A plan without the organisation has no tree. Its policies then count for nothing, which can only add findings.
    """
    if tree := plan.find(_TREE):
        tree["Parents"][resource.id] = resource["parentId"] or tree["Root"]["Id"]
        tree["Policies"][0]["Targets"].append(resource.id)


def _account(plan: Plan, resource: PlannedResource) -> None:
    """Add an account, with the role that Organizations gives it."""
    _child(plan, resource)
    if tree := plan.find(_TREE):
        tree["Accounts"].append({"Id": resource.id, "Name": resource["name"]})
    add_administrator_role(plan, resource.id, resource.region, resource["roleName"] or BOOTSTRAP_ROLE, resource.account)


def _policy(plan: Plan, resource: PlannedResource) -> None:
    policy = {"Name": resource["name"], "Type": resource["type"] or _SCP, "Content": resource["content"], "Targets": []}
    plan.remember(policy, resource.id)
    if policy["Type"] == "BACKUP_POLICY" and "copy_actions" in str(policy["Content"]):
        raise CannotReadError("it copies the backups of the accounts that it is attached to, and where is not modelled")
    if tree := plan.find(_TREE):
        tree["Policies"].append(policy)


def _attachment(plan: Plan, resource: PlannedResource) -> None:
    if plan.find(_TREE) and resource["policyId"] not in _ATTACHED_EVERYWHERE:
        plan.known(resource["policyId"])["Targets"].append(resource["targetId"])


def _administrator(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, administration(resource["accountId"], resource["servicePrincipal"]))


def _delegated_by(document: object) -> Iterator[Delegation]:
    """Yield what the organisation's resource policy gives to each account. Conditions and denials are left aside."""
    for statement in one_or_many(json_object(document, "content")["Statement"]):
        if statement["Effect"] == "Allow":
            named = statement.get("Principal", "*")
            actions = ", ".join(sorted(one_or_many(statement.get("Action", "organizations:*"))))
            for principal in one_or_many(named.get("AWS") if isinstance(named, dict) else named):
                account = re.search(r"\d{12}", principal)
                yield Delegation(account[0] if account else "any account", f"call {actions}")


def _resource_policy(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, *_delegated_by(resource["content"]))


def _list_delegations(caller: Calls) -> Listed:
    for account in caller.listed("organizations list_delegated_administrators", "DelegatedAdministrators"):
        call = "organizations list_delegated_services_for_account"
        for service in caller.listed(call, "DelegatedServices", AccountId=account["Id"]):
            yield administration(account["Id"], service["ServicePrincipal"])
    if found := caller.one("organizations describe_resource_policy", absent="ResourcePolicyNotFoundException"):
        yield from _delegated_by(found["ResourcePolicy"]["Content"])


def list_tree(caller: Calls) -> Listed:
    organization = caller.one("organizations describe_organization", absent="AWSOrganizationsNotInUseException")
    # A member account may not list its organisation. Its SCPs then count for nothing, which can only add findings.
    roots = organization and caller.one("organizations list_roots", absent="AccessDeniedException")
    if not roots:
        yield "OrganizationTree", []
        return
    [root] = roots["Roots"]
    accounts, parents, units = [], dict[str, str](), [root["Id"]]
    for unit in units:
        children = caller.listed(
            "organizations list_organizational_units_for_parent", "OrganizationalUnits", ParentId=unit
        )
        members = caller.listed("organizations list_accounts_for_parent", "Accounts", ParentId=unit)
        parents |= {member["Id"]: unit for member in (*children, *members)}
        units += [child["Id"] for child in children]
        accounts += [{"Id": account["Id"], "Name": account["Name"]} for account in members]
    enabled = [
        policy_type["Type"]
        for policy_type in root["PolicyTypes"]
        if policy_type["Type"] in _POLICY_TYPES and policy_type["Status"] == "ENABLED"
    ]
    policies = []
    for kind in enabled:
        for policy in caller.listed("organizations list_policies", "Policies", Filter=kind):
            content = caller.one("organizations describe_policy", PolicyId=policy["Id"])["Policy"]["Content"]
            targets = caller.listed("organizations list_targets_for_policy", "Targets", PolicyId=policy["Id"])
            policies.append(policy | {"Content": content, "Targets": [target["TargetId"] for target in targets]})
    rest = {"Root": root, "Accounts": accounts, "Parents": parents, "Policies": policies}
    yield "OrganizationTree", [organization | rest]
    yield from _list_delegations(caller)


def _find_organization(caller: Calls, _: Item) -> Iterator[str]:
    if found := caller.one("organizations describe_organization", absent="AWSOrganizationsNotInUseException"):
        yield found["Organization"]["Id"]


def _find_policy_attachment(caller: Calls, inputs: Item) -> Iterator[str]:
    targets = caller.listed("organizations list_targets_for_policy", "Targets", PolicyId=inputs["policyId"])
    return (
        f"{target['TargetId']}:{inputs['policyId']}" for target in targets if target["TargetId"] == inputs["targetId"]
    )


_CONTACT = Harmless("It only says whom AWS writes to about an account.", despite=("accountId",))

SERVICE = Service(
    "Organizations",
    {
        "organizations.Organization": Modelled(
            _organization,
            id="o-{digest}",
            arn="organizations:{region}:{account}:organization/{id}",
            outputs=lambda made: {"masterAccountId": made["account"], "roots": [{"id": f"r-{made['digest']}"}]},
            import_id=_find_organization,
            # A service with trusted access works for the management account, until an administrator is delegated.
            despite=("awsServiceAccessPrincipals", "returnOrganizationOnly"),
        ),
        "organizations.OrganizationalUnit": Modelled(
            _child,
            id="ou-{digest}",
            arn="organizations:{region}:{account}:ou/{id}",
            import_id=by_listing(
                "organizations list_organizational_units_for_parent",
                "OrganizationalUnits",
                "Id",
                {"Name": "name"},
                {"ParentId": "parentId"},
            ),
        ),
        "organizations.Account": Modelled(
            _account,
            holds_data=True,
            id="{number}",
            import_id=by_listing("organizations list_accounts", "Accounts", "Id", {"Name": "name", "Email": "email"}),
        ),
        "organizations.Policy": Modelled(
            _policy,
            id="p-{digest}",
            arn="organizations:{region}:{account}:policy/{id}",
            import_id=by_listing("organizations list_policies", "Policies", "Id", {"Name": "name"}, {"Filter": "type"}),
        ),
        "organizations.PolicyAttachment": Modelled(_attachment, import_id=_find_policy_attachment),
        "organizations.DelegatedAdministrator": Modelled(_administrator),
        "organizations.ResourcePolicy": Modelled(_resource_policy),
        "organizations.AwsServiceAccess": Harmless(
            "The service works for the management account, which is trusted.", despite=("servicePrincipal",)
        ),
        "organizations.Tag": Harmless("It only labels an account, a unit or a policy."),
        "account.AlternativeContact": _CONTACT,
        "account.PrimaryContact": _CONTACT,
        "account.Region": Harmless("It only switches a region on or off.", despite=("accountId",)),
    },
    clients=("organizations",),
    keys=("OrganizationTree",),
)
