"""Encryption, public access blocks and tags, on the bundled lab with one thing taken away."""

import re
from dataclasses import replace
from datetime import date

import pytest

from bulkhead.deploy.state import short_type
from bulkhead.preview import standards
from bulkhead.preview.review import Revision, review
from bulkhead.services.base.planned import UNKNOWN
from bulkhead.spec import load
from support import provider_types

PLAIN = [{"applyServerSideEncryptionByDefault": {"sseAlgorithm": "AES256"}}]
SEALED, SCRATCH = {"ebs": {"encrypted": "true"}}, {"virtualName": "ephemeral0"}


def altered(planned, kind, values):
    """The resources with the last one of a type changed, or gone if there are no values."""
    victim = [resource for resource in planned if resource.type == kind][-1]
    return [
        *(resource for resource in planned if resource is not victim),
        *[replace(victim, values=victim.values | values)][: len(values)],
    ]


def found(resources, required=()):
    return [(finding.rule, finding.subject) for finding in standards.check(resources, required)]


def test_the_bundled_lab_meets_them(planned):
    assert found(planned, ["environment"]) == []


@pytest.mark.parametrize(
    ("rule", "kind", "values"),
    [
        ("unencrypted", "cloudtrail.Trail", {"kmsKeyId": None}),
        ("unencrypted", "cloudwatch.LogGroup", {"kmsKeyId": None}),
        ("unencrypted", "ec2.Instance", {"rootBlockDevice": None}),
        ("unencrypted", "ec2.Instance", {"ebsBlockDevices": [{"volumeSize": 8}]}),
        ("unencrypted", "ec2.LaunchTemplate", {"blockDeviceMappings": [SEALED, {"ebs": {"encrypted": "false"}}]}),
        ("unencrypted", "ec2.LaunchTemplate", {"blockDeviceMappings": [SCRATCH]}),
        ("unencrypted", "ecr.Repository", {"encryptionConfigurations": [{"encryptionType": "AES256"}]}),
        ("unencrypted", "eks.Cluster", {"encryptionConfig": None}),
        ("unencrypted", "rds.Instance", {"storageEncrypted": False}),
        ("unencrypted", "s3.BucketServerSideEncryptionConfiguration", {}),
        ("unencrypted", "s3.BucketServerSideEncryptionConfiguration", {"rules": PLAIN}),
        ("unencrypted", "s3.BucketServerSideEncryptionConfiguration", {"rules": []}),
        ("unencrypted", "s3.BucketServerSideEncryptionConfiguration", {"rules": UNKNOWN}),
        ("unencrypted", "ec2.Instance", {"rootBlockDevice": UNKNOWN}),
        ("public-bucket", "s3.BucketPublicAccessBlock", {"blockPublicPolicy": UNKNOWN}),
        ("unencrypted", "secretsmanager.Secret", {"kmsKeyId": None}),
        ("public-bucket", "s3.BucketPublicAccessBlock", {}),
        ("public-bucket", "s3.BucketPublicAccessBlock", {"blockPublicPolicy": False}),
    ],
)
def test_a_flaw_is_found_in_that_resource_alone(planned, rule, kind, values):
    ((broken, subject),) = found(altered(planned, kind, values))
    assert (broken, subject.split("/")[1]) == (rule, "s3.Bucket" if kind.startswith("s3.") else kind)


def test_every_type_that_takes_default_tags_is_listed():
    """After an upgrade of the provider, add the types that this names to preview/tagged_types.txt."""
    assert standards.tagged_types() ^ types_with_default_tags() == set()


def types_with_default_tags():
    sources = (path.read_bytes() for path in provider_types.SDK.glob("*/[a-z]*.py") if path.name[:4] != "get_")
    tokens = (re.search(rb'type_token\("(aws:[^"]+)"\)', source) for source in sources if b"def tags_all(" in source)
    return {short_type(token[1].decode()) for token in tokens if token}


def test_an_instance_store_needs_no_key(planned):
    assert found(altered(planned, "ec2.LaunchTemplate", {"blockDeviceMappings": [SEALED, SCRATCH]})) == []


def test_a_tag_must_be_there_and_have_a_value(planned):
    resources = altered(planned, "ec2.Vpc", {"tagsAll": {"bulkhead:lab": "sandbox", "environment": ""}})
    assert found(resources, ["environment"]) == [
        ("missing-tag", "tenant-b bulkhead:owner"),
        ("missing-tag", "tenant-b environment"),
    ]


def test_a_flaw_fails_the_change_until_it_is_waived(planned, bundled):
    def reviewed(text):
        after = Revision(load.loads(f"{bundled.text}required_tags: [team]\n{text}").lab, planned)
        return review(None, after, [], base="main", today=date(2030, 1, 1))

    waiver = "waivers: [{rule: missing-tag, subject: '* team', reason: Next sprint, expires: %s}]"
    expired, current = reviewed(waiver % "2029-12-31"), reviewed(waiver % "2030-01-01")
    assert (expired.ok, expired.verdict) == (False, "holds")
    assert current.ok
    assert [finding.subject for finding in current.waived] == [finding.subject for finding in expired.findings]
    assert expired.notes[0] == "This change adds or alters waivers of missing-tag."
