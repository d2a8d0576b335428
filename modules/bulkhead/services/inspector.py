"""Amazon Inspector: which account administers which. Only a delegated administrator can have members."""

from bulkhead.services.base.administrators import appoints_administrator
from bulkhead.services.base.members import adds_member
from bulkhead.services.base.types import Harmless, Service

_PRINCIPAL = "inspector2.amazonaws.com"
_SCAN = "It only sets up scans of its own account's instances."


SERVICE = Service(
    "Inspector",
    {
        "inspector.AssessmentTarget": Harmless(_SCAN),
        "inspector.AssessmentTemplate": Harmless(_SCAN),
        "inspector.ResourceGroup": Harmless(_SCAN),
        "inspector2.DelegatedAdminAccount": appoints_administrator(_PRINCIPAL, "accountId"),
        "inspector2.Enabler": Harmless(
            "It only turns scans on, in its own account or in those that it already administers.",
            despite=("accountIds",),
        ),
        "inspector2.Filter": Harmless(
            "It only hides findings, by their accounts and networks among other things.",
            despite=(
                "filterCriterias.awsAccountIds",
                "filterCriterias.ec2InstanceSubnetIds",
                "filterCriterias.ec2InstanceVpcIds",
                "filterCriterias.networkProtocols",
            ),
        ),
        "inspector2.MemberAssociation": adds_member(_PRINCIPAL),
        "inspector2.OrganizationConfiguration": Harmless(
            "It only turns the service on in accounts that its own already administers."
        ),
    },
)
