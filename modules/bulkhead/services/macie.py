"""Amazon Macie: which account administers which, and so can search its buckets.

A live account's invitations are not read, because Macie answers "access denied" wherever it is turned off.
"""

from bulkhead.services.base.administrators import appoints_administrator
from bulkhead.services.base.members import accepts_invitation, adds_member
from bulkhead.services.base.types import Harmless, Service

_PRINCIPAL = "macie.amazonaws.com"
_TUNE = "It only decides which findings are raised."


SERVICE = Service(
    "Macie",
    {
        "macie.CustomDataIdentifier": Harmless(_TUNE),
        "macie.FindingsFilter": Harmless(_TUNE),
        "macie2.Account": Harmless("It only turns Macie on in its own account.", holds_data=True),
        "macie2.ClassificationExportConfiguration": Harmless(
            "It exports results to a bucket.", writes_to=("s3Destination.bucketName",)
        ),
        "macie2.ClassificationJob": Harmless(
            "It searches only the buckets of accounts that its own is or administers.",
            despite=("s3JobDefinition.bucketDefinitions.accountId",),
        ),
        "macie2.InvitationAccepter": accepts_invitation(_PRINCIPAL, "administratorAccountId"),
        "macie2.Member": adds_member(_PRINCIPAL),
        "macie2.OrganizationAdminAccount": appoints_administrator(_PRINCIPAL, "adminAccountId"),
        "macie2.OrganizationConfiguration": Harmless(
            "It only turns the service on in accounts that its own already administers."
        ),
    },
)
