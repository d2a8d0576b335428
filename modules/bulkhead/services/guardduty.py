"""Amazon GuardDuty: which account administers which, and so reads its findings."""

from bulkhead.services.base.administrators import appoints_administrator
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.members import accepts_invitation, adds_member, membership
from bulkhead.services.base.types import Harmless, Service

_PRINCIPAL = "guardduty.amazonaws.com"
_WATCH = "It only watches its own account for threats."
_TUNE = "It only decides which findings are raised."
_MEMBERS = "It only turns the service on in accounts that its own already administers."


def _list_administrator(caller: Calls) -> Listed:
    for detector in caller.listed("guardduty list_detectors", "DetectorIds"):
        if found := caller.one("guardduty get_administrator_account", DetectorId=detector).get("Administrator"):
            yield membership(found["AccountId"], _PRINCIPAL, account_of(caller))


SERVICE = Service(
    "GuardDuty",
    {
        "guardduty.Detector": Harmless(_WATCH, holds_data=True, arn="guardduty:{region}:{account}:detector/{id}"),
        "guardduty.DetectorFeature": Harmless(_WATCH),
        "guardduty.MalwareProtectionPlan": Harmless(_WATCH),
        "guardduty.Filter": Harmless(_TUNE),
        "guardduty.IPSet": Harmless(_TUNE),
        "guardduty.ThreatIntelSet": Harmless(_TUNE),
        "guardduty.InviteAccepter": accepts_invitation(_PRINCIPAL, "masterAccountId"),
        "guardduty.Member": adds_member(_PRINCIPAL),
        "guardduty.MemberDetectorFeature": Harmless(_MEMBERS, despite=("accountId",)),
        "guardduty.OrganizationConfiguration": Harmless(_MEMBERS, despite=("autoEnableOrganizationMembers",)),
        "guardduty.OrganizationConfigurationFeature": Harmless(_MEMBERS),
        "guardduty.OrganizationAdminAccount": appoints_administrator(_PRINCIPAL, "adminAccountId"),
        "guardduty.PublishingDestination": Harmless(
            "It exports findings to a bucket.", writes_to=("destinationArn",), despite=("destinationType",)
        ),
    },
    clients=("guardduty",),
    regional=(_list_administrator,),
    permissions=("guardduty:GetAdministratorAccount", "guardduty:ListDetectors"),
)
