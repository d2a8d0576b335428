"""AWS Security Hub: which account administers which, and so reads its findings."""

from bulkhead.services.base.administrators import appoints_administrator
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.members import accepts_invitation, adds_member, membership
from bulkhead.services.base.types import Harmless, Service, Unmodelled

_PRINCIPAL = "securityhub.amazonaws.com"
_CHECKS = "It only chooses which checks run."
_SORTS = "It only picks out or labels findings, by their accounts and networks among other things."
_REGIONS = "It gathers findings from regions of its own account."


def _list_administrator(caller: Calls) -> Listed:
    # Security Hub gives this error in an account that has not turned it on.
    response = caller.one("securityhub get_administrator_account", absent="InvalidAccessException")
    if found := response.get("Administrator"):
        yield membership(found["AccountId"], _PRINCIPAL, account_of(caller))


SERVICE = Service(
    "Security Hub",
    {
        "securityhub.Account": Harmless(_CHECKS),
        "securityhub.AccountV2": Harmless(_CHECKS),
        "securityhub.ActionTarget": Harmless(_SORTS),
        "securityhub.AutomationRule": Harmless(_SORTS, despite=("criteria.awsAccountIds", "criteria.awsAccountNames")),
        "securityhub.Insight": Harmless(
            _SORTS,
            despite=(
                "filters.awsAccountIds",
                "filters.awsAccountNames",
                "filters.networkDestinationDomains",
                "filters.networkDestinationIpv4s",
                "filters.networkDestinationIpv6s",
                "filters.networkDestinationPorts",
                "filters.networkDirections",
                "filters.networkProtocols",
                "filters.networkSourceDomains",
                "filters.networkSourceIpv4s",
                "filters.networkSourceIpv6s",
                "filters.networkSourceMacs",
                "filters.networkSourcePorts",
                "filters.resourceAwsEc2InstanceIpv4Addresses.cidr",
                "filters.resourceAwsEc2InstanceIpv6Addresses.cidr",
                "filters.resourceAwsEc2InstanceSubnetIds",
                "filters.resourceAwsEc2InstanceVpcIds",
            ),
        ),
        "securityhub.AggregatorV2": Harmless(_REGIONS),
        "securityhub.FindingAggregator": Harmless(_REGIONS),
        "securityhub.AutomationRuleV2": Harmless(_SORTS, unless=("action.externalIntegrationConfiguration",)),
        "securityhub.ConfigurationPolicy": Harmless(_CHECKS, despite=("configurationPolicy",)),
        "securityhub.ConfigurationPolicyAssociation": Harmless(_CHECKS, despite=("policyId",)),
        "securityhub.ConnectorV2": Unmodelled("send findings to a ticket system outside AWS"),
        "securityhub.InviteAccepter": accepts_invitation(_PRINCIPAL, "masterId"),
        "securityhub.Member": adds_member(_PRINCIPAL),
        "securityhub.OrganizationAdminAccount": appoints_administrator(_PRINCIPAL, "adminAccountId"),
        "securityhub.OrganizationConfiguration": Harmless(
            "It only turns the service on in accounts that its own already administers.",
            despite=("organizationConfiguration",),
        ),
        "securityhub.ProductSubscription": Harmless("It only takes in a product's findings."),
        "securityhub.StandardsControl": Harmless(_CHECKS),
        "securityhub.StandardsControlAssociation": Harmless(_CHECKS),
        "securityhub.StandardsSubscription": Harmless(_CHECKS),
    },
    clients=("securityhub",),
    regional=(_list_administrator,),
    permissions=("securityhub:GetAdministratorAccount",),
)
