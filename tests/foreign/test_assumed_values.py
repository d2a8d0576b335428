"""What a program leaves to its provider or to its environment."""

from pathlib import Path

import pytest

from bulkhead import api
from bulkhead.deploy import confinement

COMPUTED_BLOCKS = Path(__file__).with_name("terraform") / "computed_blocks" / "plan.json"
PROGRAM = """
import pulumi

provider = pulumi.ProviderResource("aws", "main", {settings})
inputs = dict(kmsMasterKeyId="arn:aws:kms:eu-west-1:999999999999:alias/jobs")
pulumi.CustomResource("aws:sqs/queue:Queue", "jobs", inputs, pulumi.ResourceOptions(provider=provider))
"""


def test_a_nested_block_that_the_provider_fills_in_does_not_stop_a_resource_from_being_judged():
    assert [finding.rule for finding in api.read_terraform(COMPUTED_BLOCKS).verify().findings] == ["data-transfer"]


@pytest.mark.skipif(bool(confinement.gaps()), reason="this kernel cannot confine a program")
@pytest.mark.parametrize(("settings", "rules"), [({}, ["unread"]), ({"region": "us-east-1"}, [])])
def test_a_project_needs_a_default_region_only_if_a_provider_takes_it(tmp_path, monkeypatch, settings, rules):
    for variable in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "Pulumi.yaml").write_text("name: app\nruntime: python")
    (tmp_path / "__main__.py").write_text(PROGRAM.format(settings=settings))
    assert [finding.rule for finding in api.read_pulumi(tmp_path).verify().findings] == rules
