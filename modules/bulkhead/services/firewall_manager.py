"""AWS Firewall Manager: the account that sets the firewalls of the whole organisation."""

from bulkhead.services.base.administrators import appoints_administrator
from bulkhead.services.base.types import Harmless, Service

SERVICE = Service(
    "Firewall Manager",
    {
        "fms.AdminAccount": appoints_administrator("fms.amazonaws.com", "accountId"),
        "fms.Policy": Harmless(
            "It only puts web firewalls in front of its accounts' resources.",
            only_if={"securityServicePolicyData.type": ("SHIELD_ADVANCED", "WAF", "WAFV2")},
            despite=(
                "securityServicePolicyData.policyOption",
                "deleteAllPolicyResources",
                "excludeMap.accounts",
                "includeMap.accounts",
            ),
        ),
        "fms.ResourceSet": Harmless("It only lists resources for a policy to apply to."),
    },
)
