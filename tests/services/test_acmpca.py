import pytest

from bulkhead.services import acmpca
from support.planner import A, B, policy, root


def add_authority(plan, document):
    authority = plan.add(
        "acmpca.CertificateAuthority", certificateAuthorityConfiguration={"subject": {"commonName": "ca"}}
    )
    plan.add("acmpca.Policy", resourceArn=authority["arn"], policy=document)


@pytest.mark.parametrize(("who", "rules"), [(A, {"tenant-access"}), (B, set())])
def test_an_authoritys_policy_is_judged(plan, who, rules):
    add_authority(plan, policy(root(who), "acm-pca:IssueCertificate"))
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree(plan, cloud):
    client, document = cloud.client("acm-pca"), policy(root(A), "acm-pca:IssueCertificate")
    settings = {"KeyAlgorithm": "RSA_2048", "SigningAlgorithm": "SHA256WITHRSA", "Subject": {"CommonName": "ca"}}
    made = client.create_certificate_authority(
        CertificateAuthorityConfiguration=settings, CertificateAuthorityType="ROOT"
    )
    client.update_certificate_authority(CertificateAuthorityArn=made["CertificateAuthorityArn"], Status="ACTIVE")
    client.put_policy(ResourceArn=made["CertificateAuthorityArn"], Policy=document)
    add_authority(plan, document)
    for estate in (plan.estate(), cloud.read(acmpca.SERVICE)):
        [authority] = estate.access.resources.values()
        assert (authority.name, [found.document for found in authority.policies]) == ("ca", [document])
