"""Parse the organisation's accounts, with the policies above each, and its trails."""

from bulkhead.estate.access import Account, Trail
from bulkhead.services import cloudtrail
from bulkhead.services.base.resources import Policy
from bulkhead.services.base.responses import Responses, checked

_SCP, _RCP = "SERVICE_CONTROL_POLICY", "RESOURCE_CONTROL_POLICY"


def accounts(responses: Responses) -> dict[str, Account]:
    """Return the organisation's accounts by ID. Neither SCPs nor RCPs bind the management account."""
    by_id = {}
    for tree in responses.items_of("OrganizationTree"):
        organization, parents = tree["Organization"], tree["Parents"]
        scps_enabled = any(
            policy_type["Type"] == _SCP and policy_type["Status"] == "ENABLED"
            for policy_type in tree["Root"]["PolicyTypes"]
        )
        attached: dict[tuple[str, str], list[Policy]] = {}
        for described in tree["Policies"]:
            policy = Policy(
                f"the {'SCP' if described['Type'] == _SCP else 'RCP'} {described['Name']}", described["Content"]
            )
            for target in described["Targets"]:
                attached.setdefault((described["Type"], target), []).append(policy)
        for item in tree["Accounts"]:
            levels = [checked(item["Id"], r"\d{12}", "an account's ID")]
            while levels[0] in parents and parents[levels[0]] not in levels:
                levels.insert(0, parents[levels[0]])
            management = item["Id"] == organization["MasterAccountId"]
            by_id[levels[-1]] = Account(
                levels[-1],
                str(item["Name"]),
                str(organization["Id"]),
                "/".join([organization["Id"], *levels[:-1], ""]),
                [attached.get((_SCP, level), []) for level in levels] if scps_enabled and not management else [],
                [] if management else [policy for level in levels for policy in attached.get((_RCP, level), [])],
                management,
            )
    return by_id


def trails(responses: Responses) -> list[Trail]:
    """Return the trails whose status was read."""
    return [
        Trail(
            str(item["TrailARN"]),
            str(item["S3BucketName"]),
            str(item["KmsKeyId"]) if item.get("KmsKeyId") else None,
            bool(item.get("IsOrganizationTrail")),
            bool(item.get("IsMultiRegionTrail")),
            bool(item["IsLogging"]),
            cloudtrail.omitted_events(item),
        )
        for item in responses.items_of("trailList")
        if not responses.lacks(item, "IsLogging", item["TrailARN"])
    ]
