"""AWS Certificate Manager."""

from bulkhead.services.base.import_ids import by_listing, repeatable
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Service


def _certificate_outputs(made: Item) -> Item:
    challenge = {"resourceRecordName": f"_{made['digest']}.{made['domainName']}", "resourceRecordValue": made["digest"]}
    return {"domainValidationOptions": [challenge | {"domainName": made["domainName"], "resourceRecordType": "CNAME"}]}


SERVICE = Service(
    "ACM",
    {
        "acm.Certificate": Harmless(
            "A certificate proves a name, and lets nobody in.",
            arn="acm:{region}:{account}:certificate/{id}",
            outputs=_certificate_outputs,
            only_reads=("certificateAuthorityArn",),
            import_id=by_listing(
                "acm list_certificates", "CertificateSummaryList", "CertificateArn", {"DomainName": "domainName"}
            ),
        ),
        "acm.CertificateValidation": Harmless("It only waits until a certificate is issued.", import_id=repeatable),
    },
)
