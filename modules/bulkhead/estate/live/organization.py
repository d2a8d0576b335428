"""The listing that reads the organisation, with its units, accounts and policies, as one tree."""

from bulkhead.aws_client import Caller
from bulkhead.estate.live.listing import Listed

_POLICY_TYPES = ("SERVICE_CONTROL_POLICY", "RESOURCE_CONTROL_POLICY")


def _tree(caller: Caller) -> Listed:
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


LISTINGS = (_tree,)
