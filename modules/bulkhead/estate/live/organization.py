"""The organisation, as one tree."""

from bulkhead.estate.live.caller import Caller
from bulkhead.estate.live.listing import Listed

_TYPES = ("SERVICE_CONTROL_POLICY", "RESOURCE_CONTROL_POLICY")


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
        below = caller.listed(
            "organizations list_organizational_units_for_parent", "OrganizationalUnits", ParentId=unit
        )
        members = caller.listed("organizations list_accounts_for_parent", "Accounts", ParentId=unit)
        parents |= {each["Id"]: unit for each in (*below, *members)}
        units += [each["Id"] for each in below]
        accounts += [{"Id": each["Id"], "Name": each["Name"]} for each in members]
    enabled = [each["Type"] for each in root["PolicyTypes"] if each["Type"] in _TYPES and each["Status"] == "ENABLED"]
    policies = []
    for kind in enabled:
        for each in caller.listed("organizations list_policies", "Policies", Filter=kind):
            content = caller.one("organizations describe_policy", PolicyId=each["Id"])["Policy"]["Content"]
            targets = caller.listed("organizations list_targets_for_policy", "Targets", PolicyId=each["Id"])
            policies.append(each | {"Content": content, "Targets": [target["TargetId"] for target in targets]})
    rest = {"Root": root, "Accounts": accounts, "Parents": parents, "Policies": policies}
    yield "OrganizationTree", [organization | rest]


LISTINGS = (_tree,)
