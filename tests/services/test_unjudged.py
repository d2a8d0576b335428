"""What becomes of a planned resource that the checker cannot judge."""

import json

import pytest

from bulkhead.services.base.planned import UNKNOWN
from bulkhead.services.base.responses import Coverage
from support.planner import OUTSIDER, B, Planner, policy, root


def waiver(finding):
    return {"rule": finding.rule, "subject": finding.subject, "reason": "Read by hand", "expires": "2099-01-01"}


def with_widget(size):
    plan = Planner()
    plan.add("acme:index:Widget", "widget", size=size)
    return plan


def test_a_type_that_nobody_has_reviewed_is_unmodelled_until_it_is_waived_and_again_once_it_changes():
    report = with_widget(1).verify()
    [finding] = report.findings
    assert (report.verdict, finding.rule, report.coverage) == ("unknown", "unmodelled", Coverage(0, 3, 1))
    assert with_widget(1).rules(waiver(finding)) == set()
    assert with_widget(2).rules(waiver(finding)) == {"unmodelled"}


def test_an_unknown_value_counts_only_where_it_is_read(plan):
    home = plan.add("efs.FileSystem", throughputMode=UNKNOWN)
    assert plan.rules() == set()
    plan.add("efs.FileSystemPolicy", fileSystemId=home.id, policy=policy(root(UNKNOWN), "elasticfilesystem:*"))
    [finding] = plan.verify().findings
    assert (finding.rule, "its policy is not known" in finding.summary) == ("undecided", True)


def test_a_harmless_type_is_not_harmless_where_it_names_another_account(plan):
    plan.add("ebs.Volume", "own", kmsKeyId=f"arn:aws:kms:us-east-1:{B}:key/1")
    assert plan.rules() == set()
    plan.add("ebs.Volume", "other", kmsKeyId=f"arn:aws:kms:us-east-1:{OUTSIDER}:key/1")
    assert plan.rules() == {"unmodelled"}


@pytest.mark.parametrize(("account", "rules"), [(B, set()), (OUTSIDER, {"unmodelled"})])
def test_a_queues_url_names_its_account_as_an_arn_does(plan, account, rules):
    send = {"Type": "Task", "Parameters": {"QueueUrl": f"https://sqs.us-east-1.amazonaws.com/{account}/results"}}
    plan.add("sfn.StateMachine", definition=json.dumps({"States": {"Send": send}}))
    assert plan.rules() == rules


@pytest.mark.parametrize(("grantee", "rules"), [(f"arn:aws:iam::{B}:role/ops", set()), (UNKNOWN, {"unmodelled"})])
def test_a_grantee_that_is_not_known_may_be_another_account(plan, grantee, rules):
    plan.add("s3control.AccessGrant", grantee={"granteeType": "IAM", "granteeIdentifier": grantee})
    assert plan.rules() == rules


def test_another_accounts_resource_may_be_named_where_nothing_is_sent_to_it(plan):
    image = {"sagemakerImageArn": f"arn:aws:sagemaker:us-east-1:{OUTSIDER}:image/datascience-1.0"}
    authority = f"arn:aws:acm-pca:us-east-1:{OUTSIDER}:certificate-authority/1"
    plan.add("sagemaker.App", resourceSpec=image)
    plan.add("sagemaker.Space", spaceSettings={"jupyterLabAppSettings": {"defaultResourceSpec": image}})
    plan.add("acm.Certificate", domainName="models.internal", certificateAuthorityArn=authority)
    assert plan.rules() == set()
    plan.add("rolesanywhere.TrustAnchor", source={"sourceData": {"acmPcaArn": authority}})
    assert plan.rules() == {"unmodelled"}
