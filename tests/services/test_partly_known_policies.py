"""Policies that a data source writes, that have holes, or that are secret."""

import json

import pytest

from bulkhead.estate import policy_holes
from bulkhead.estate.policy_documents import render
from bulkhead.estate.secrets import Secrets
from bulkhead.services.base.planned import UNKNOWN
from support.planner import OUTSIDER, A, B, policy, root

SERVICE = {"Service": "sns.amazonaws.com"}


def test_a_document_is_merged_and_written_as_the_provider_does():
    source = {"Id": "old", "Statement": [{"Sid": "One", "Effect": "Deny"}, {"Sid": "Two", "Effect": "Deny"}]}
    own = {
        "sid": "One",
        "actions": ["s3:Get*", "s3:Put*", "s3:Get*"],
        "resources": ["arn:aws:s3:::a/&{aws:username}&"],
        "principals": [{"type": "*", "identifiers": ["*"]}],
        "conditions": [{"test": "StringLike", "variable": "s3:prefix", "values": [value]} for value in ("b", "")],
    }
    override = {"Statement": {"Action": "*", "Effect": "Allow", "Sid": "Two"}}
    given = {"sourcePolicyDocuments": [json.dumps(source)], "overridePolicyDocuments": [json.dumps(override)]}
    assert render(given | {"statements": [own]}, minified=True) == (
        '{"Version":"2012-10-17","Id":"old","Statement":[{"Sid":"One","Effect":"Allow","Action":["s3:Put*","s3:Get*"],'
        '"Resource":"arn:aws:s3:::a/${aws:username}\\u0026","Principal":"*",'
        '"Condition":{"StringLike":{"s3:prefix":["b",""]}}},{"Sid":"Two","Effect":"Allow","Action":"*"}]}'
    )
    assert render({}) == '{\n  "Version": "2012-10-17"\n}'
    assert render({"statements": [own], "overridePolicyDocuments": [UNKNOWN]}) == UNKNOWN
    with pytest.raises(ValueError, match="the same Sid"):
        render({"statements": [own, own]})


@pytest.mark.parametrize(
    ("text", "is_judged"),
    [
        (policy(None, "s3:GetObject", f"{UNKNOWN}/*"), True),
        (policy(None, UNKNOWN), False),
        (policy({"AWS": f"arn:aws:iam::{B}:role/{UNKNOWN}"}, "s3:*"), True),
        (policy({"AWS": f"arn:aws:iam::{A}:role/{UNKNOWN}"}, "s3:*"), False),
        (policy(root(B), "s3:*", StringEquals={"aws:SourceVpc": UNKNOWN}), True),
        (policy("*", "s3:*", StringEquals={"aws:SourceVpc": UNKNOWN}), False),
        (policy(SERVICE, "sqs:*", ArnLike={"aws:SourceArn": f"arn:aws:sns:us-east-1:{B}:{UNKNOWN}"}), True),
        (policy(SERVICE, "sqs:*", ArnLike={"aws:SourceArn": UNKNOWN}), False),
        (policy(root(B), "s3:*", UNKNOWN).replace("Allow", "Deny"), False),
    ],
    ids=range(9),
)
def test_a_hole_is_filled_only_where_it_cannot_hide_another_account(text, is_judged):
    assert (policy_holes.filled(text, B) is not None) == is_judged


@pytest.mark.parametrize(
    ("who", "objects", "verdict"),
    [
        (B, "models/*", "holds"),
        (A, "models/hunter2/*", "violated"),
        (A, "mod*", "violated"),
        (OUTSIDER, "models/*", "violated"),
    ],
)
def test_a_secret_policy_has_the_verdict_of_its_text_and_is_not_quoted(plan, who, objects, verdict):
    secrets, text = Secrets(), policy(root(who), "s3:GetObject", f"arn:aws:s3:::{objects}")
    plan.add("s3.BucketPolicy", bucket=plan.add("s3.Bucket", bucket="models").id, policy=secrets.hide(text))
    plan.resources = secrets.resolved(plan.resources)
    report = plan.verify()
    assert (report.verdict, "hunter2" in repr(report), OUTSIDER in repr(report)) == (verdict, False, False)


def test_a_secret_setting_is_unknown_and_its_waiver_outlasts_the_run(plan):
    def subjects(salt):
        secrets, others = Secrets(salt), list(plan.resources)
        plan.add("ec2.Vpc", cidrBlock=secrets.hide("10.9.0.0/16"))
        plan.resources = secrets.resolved(plan.resources)
        findings, plan.resources = plan.verify().findings, others
        return [(finding.subject, finding.summary.endswith("its cidrBlock is secret")) for finding in findings]

    assert subjects("one") == subjects("two")
    assert [is_secret for _, is_secret in subjects("one")] == [True]
