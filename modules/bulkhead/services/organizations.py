"""AWS Organizations: the accounts, their units, and the policies above them."""

from collections.abc import Iterator

from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service
from bulkhead.services.iam import EVERYTHING, role_item
from bulkhead.spec.names import BOOTSTRAP_ROLE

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
    plan.add(resource, "OrganizationTree", tree, "the organisation")


def _child(plan: Plan, resource: PlannedResource) -> None:
    """Put a unit or an account in the tree. AWS attaches FullAWSAccess to each."""
    tree = plan.known("the organisation")
    tree["Parents"][resource.id] = resource["parentId"] or tree["Root"]["Id"]
    tree["Policies"][0]["Targets"].append(resource.id)


def _account(plan: Plan, resource: PlannedResource) -> None:
    """Add an account, with the role that Organizations gives it."""
    _child(plan, resource)
    plan.known("the organisation")["Accounts"].append({"Id": resource.id, "Name": resource["name"]})
    name = resource["roleName"] or BOOTSTRAP_ROLE
    trust = {"Statement": {"Effect": "Allow", "Principal": {"AWS": resource.account}, "Action": "sts:AssumeRole"}}
    role = role_item(f"arn:aws:iam::{resource.id}:role/{name}", name, trust)
    role["RolePolicyList"].append({"PolicyName": "AdministratorAccess", "PolicyDocument": EVERYTHING})
    plan.items[resource.id, resource.region, "RoleDetailList"].append(role)


def _policy(plan: Plan, resource: PlannedResource) -> None:
    policy = {"Name": resource["name"], "Type": resource["type"] or _SCP, "Content": resource["content"], "Targets": []}
    plan.known("the organisation")["Policies"].append(plan.remember(policy, resource.id))


def _attachment(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["policyId"])["Targets"].append(resource["targetId"])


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


def _find_organization(caller: Calls, _: Item) -> Iterator[str]:
    if found := caller.one("organizations describe_organization", absent="AWSOrganizationsNotInUseException"):
        yield found["Organization"]["Id"]


def _find_policy_attachment(caller: Calls, inputs: Item) -> Iterator[str]:
    targets = caller.listed("organizations list_targets_for_policy", "Targets", PolicyId=inputs["policyId"])
    return (
        f"{target['TargetId']}:{inputs['policyId']}" for target in targets if target["TargetId"] == inputs["targetId"]
    )


SERVICE = Service(
    "Organizations",
    {
        "organizations.Organization": Modelled(
            _organization,
            id="o-{digest}",
            arn="organizations:{region}:{account}:organization/{id}",
            outputs=lambda made: {"masterAccountId": made["account"], "roots": [{"id": f"r-{made['digest']}"}]},
            import_id=_find_organization,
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
    },
    clients=("organizations",),
    keys=("OrganizationTree",),
)
