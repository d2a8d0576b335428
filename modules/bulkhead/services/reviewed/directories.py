"""Directory Service, and the domain names that are registered with Route 53."""

from bulkhead.services.base.types import Harmless, Service, Unmodelled

_SHARED = "let one account use another's directory"
_REGISTRATION = "It only registers a name, with its contacts' organisations."

SERVICE = Service(
    "Directories and domains",
    {
        "directoryservice.ConditionalForwarder": Unmodelled("send a domain's DNS queries to any server"),
        "directoryservice.Directory": Harmless(
            "It has only private addresses in its VPC.",
            holds_data=True,
            id="d-{digest}",
            unless=("alias", "enableSso"),
            despite=("connectSettings.subnetIds", "connectSettings.vpcId", "vpcSettings"),
        ),
        "directoryservice.LogSubscription": Harmless("It logs to its own account's log group."),
        "directoryservice.RadiusSettings": Unmodelled("let an outside server take part in a directory's logins"),
        "directoryservice.ServiceRegion": Harmless(
            "It copies a directory to private addresses in its own account's VPC.",
            holds_data=True,
            despite=("vpcSettings",),
        ),
        "directoryservice.SharedDirectory": Unmodelled(_SHARED),
        "directoryservice.SharedDirectoryAccepter": Unmodelled(_SHARED),
        "directoryservice.Trust": Unmodelled("let the users of another domain log in"),
        "route53domains.DelegationSignerRecord": Harmless(
            "It only publishes the public key that signs a zone.", despite=("signingAttributes.publicKey",)
        ),
        "route53domains.Domain": Harmless(
            _REGISTRATION,
            holds_data=True,
            despite=(
                "adminContact.organizationName",
                "registrantContact.organizationName",
                "techContact.organizationName",
                "billingContacts.organizationName",
            ),
        ),
        "route53domains.RegisteredDomain": Harmless(
            _REGISTRATION,
            holds_data=True,
            despite=(
                "adminContact.organizationName",
                "billingContact.organizationName",
                "registrantContact.organizationName",
                "techContact.organizationName",
            ),
        ),
    },
    bears_on_the_network=True,
)
