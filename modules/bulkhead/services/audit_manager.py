"""AWS Audit Manager: the account that collects evidence from the whole organisation."""

from bulkhead.services.base.administrators import appoints_administrator
from bulkhead.services.base.types import Harmless, Service, Unmodelled

_CHECKLIST = "It only describes what an audit checks."


SERVICE = Service(
    "Audit Manager",
    {
        "auditmanager.AccountRegistration": Harmless(
            "It turns Audit Manager on in its own account.", unless=("delegatedAdminAccount",)
        ),
        "auditmanager.Assessment": Harmless(
            "It collects evidence only from accounts that its own is or administers.",
            holds_data=True,
            writes_to=("assessmentReportsDestination.destination",),
            despite=("assessmentReportsDestination.destinationType", "scope.awsAccounts"),
        ),
        "auditmanager.AssessmentDelegation": Harmless("It asks a role of its own account to review evidence."),
        "auditmanager.AssessmentReport": Harmless(
            "It goes to its assessment's bucket, which is judged there.", holds_data=True
        ),
        "auditmanager.Control": Harmless(_CHECKLIST),
        "auditmanager.Framework": Harmless(_CHECKLIST),
        "auditmanager.FrameworkShare": Unmodelled("copy a framework to another account"),
        "auditmanager.OrganizationAdminAccountRegistration": appoints_administrator(
            "auditmanager.amazonaws.com", "adminAccountId"
        ),
    },
)
