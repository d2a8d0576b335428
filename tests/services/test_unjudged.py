"""What becomes of a planned resource that the checker cannot judge."""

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
