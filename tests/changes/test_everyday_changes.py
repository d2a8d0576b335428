import pytest

from bulkhead.deploy import confinement
from changes import verdicts
from changes.verdicts import BY_NAME, TWINS, verdict_of

needs_confinement = pytest.mark.skipif(bool(confinement.gaps()), reason="this kernel cannot confine a program")

# A first plan's JSON does not show the subnet behind `count.index` or `[*]`, nor a `jsonencode` of a new ARN.
UNKNOWN_IN_A_FIRST_PLAN = {
    "database_open_to_internet",
    "fargate_tasks_with_public_addresses",
    "feature_cache",
    "gpu_node_group",
    "jupyter_on_elastic_ip",
    "notebook_in_private_subnet",
    "peering_with_own_production",
    "queue_open_to_everyone",
    "workstation_through_session_manager",
}
# These lose their subnets too, but what is left is enough for the verdict.
RULES_IN_A_FIRST_PLAN = {
    "cluster_with_default_endpoint": {"internet-exposure", "undecided"},
    "peering_with_other_team": {"stray-link", "undecided"},
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return verdicts.verify_pulumi(tmp_path_factory.mktemp("changes"))


@pytest.fixture(scope="module")
def findings(report):
    return verdicts.findings_by_change(report)


def rules_of(findings):
    return {finding.rule for finding in findings}


@needs_confinement
@pytest.mark.parametrize("name", BY_NAME)
def test_a_change_breaks_exactly_the_rules_of_its_label(findings, name):
    assert rules_of(findings[name]) == BY_NAME[name].rules
    assert verdict_of(findings[name]) == BY_NAME[name].verdict
    assert all(finding.evidence for finding in findings[name] if not finding.unknown)


@needs_confinement
def test_at_most_one_resource_in_twenty_is_unmodelled(report):
    assert report.coverage.unmodelled <= 0.05 * sum(vars(report.coverage).values())


@pytest.mark.parametrize("name", [name for name in TWINS if name not in UNKNOWN_IN_A_FIRST_PLAN])
def test_a_terraform_twin_gets_the_verdict_of_the_pulumi_change(tmp_path, name):
    twin = verdicts.verify_twin(name, tmp_path)
    assert twin.verdict == BY_NAME[name].verdict
    assert rules_of(twin.findings) == RULES_IN_A_FIRST_PLAN.get(name, BY_NAME[name].rules)


@pytest.mark.parametrize("name", sorted(UNKNOWN_IN_A_FIRST_PLAN))
def test_a_twin_whose_plan_loses_a_link_is_unknown(tmp_path, name):
    twin = verdicts.verify_twin(name, tmp_path)
    assert (twin.verdict, rules_of(twin.findings)) == ("unknown", {"undecided"})
