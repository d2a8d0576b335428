"""AWS Private CA: certificate authorities, and the policies that let other accounts issue from them."""

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Harmless, Modelled, Service

AUTHORITY = ResourceKind("certificate authority", "acm-pca", ("certificate-authority",))


def _policy_fact(arn: str, common_name: str | None, policy: object) -> ResourcePolicy:
    return ResourcePolicy(AUTHORITY.name, arn, common_name or arn.rpartition("/")[2], policy, replaces=True)


def _authority(plan: Plan, resource: PlannedResource) -> None:
    name = resource["certificateAuthorityConfiguration"]["subject"].get("commonName")
    plan.remember({"CommonName": name}, resource["arn"])
    plan.state(resource, _policy_fact(resource["arn"], name, None))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    arn = resource["resourceArn"]
    plan.state(resource, _policy_fact(arn, (plan.find(arn) or {}).get("CommonName"), resource["policy"]))


def _list_authorities(caller: Calls) -> Listed:
    for authority in caller.listed("acm-pca list_certificate_authorities", "CertificateAuthorities"):
        if authority["Status"] != "DELETED":
            policy = caller.one("acm-pca get_policy", absent="ResourceNotFoundException", ResourceArn=authority["Arn"])
            name = authority["CertificateAuthorityConfiguration"]["Subject"].get("CommonName")
            yield _policy_fact(authority["Arn"], name, policy.get("Policy"))


SERVICE = Service(
    "Private CA",
    {
        "acmpca.CertificateAuthority": Modelled(
            _authority,
            holds_data=True,
            id="{arn}",
            arn="acm-pca:{region}:{account}:certificate-authority/{digest}",
            # A list of revoked certificates is meant to be read by anyone.
            despite=("certificateAuthorityConfiguration.subject", "revocationConfiguration"),
        ),
        "acmpca.Policy": Modelled(_policy),
        "acmpca.Certificate": Harmless(
            "A certificate proves a name, and lets nobody in.", only_reads=("certificateAuthorityArn",)
        ),
        "acmpca.CertificateAuthorityCertificate": Harmless("It only installs an authority's own certificate."),
        "acmpca.Permission": Harmless(
            "It can only let ACM renew the certificates of the authority's own account.",
            despite=("principal", "sourceAccount"),
        ),
    },
    kinds=(AUTHORITY,),
    clients=("acm-pca",),
    regional=(_list_authorities,),
    permissions=("acm-pca:GetPolicy", "acm-pca:ListCertificateAuthorities"),
)
