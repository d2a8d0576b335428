import boto3
import pytest
from botocore.stub import Stubber

from bulkhead.aws_client import Caller
from bulkhead.services import image_builder
from bulkhead.services.base.facts import Doubt, Transfer
from support.planner import MANAGEMENT, OUTSIDER, REGION, A, B

ORGANIZATION = f"arn:aws:organizations::{MANAGEMENT}:organization/o-0123456789"


def distribute(plan, image):
    distributions = [{"region": REGION, "amiDistributionConfiguration": image}]
    return plan.add("imagebuilder.DistributionConfiguration", name="gpu", distributions=distributions)


@pytest.mark.parametrize(
    ("image", "rules"),
    [
        ({"name": "gpu"}, set()),
        ({"launchPermission": {"userIds": [B]}}, set()),
        ({"launchPermission": {"userIds": [A]}}, {"data-transfer"}),
        ({"targetAccountIds": [OUTSIDER]}, {"data-transfer"}),
        ({"launchPermission": {"userGroups": ["all"]}}, {"internet-exposure"}),
        ({"launchPermission": {"organizationArns": [ORGANIZATION]}}, {"unmodelled"}),
    ],
)
def test_an_image_stays_with_its_owner(plan, image, rules):
    distribute(plan, image)
    assert plan.rules() == rules


def listed(made):
    """Return the facts that the listing finds where AWS has this configuration."""
    caller = Caller(boto3.Session("key", "secret"), REGION)
    summaries = {"distributionConfigurationSummaryList": [{"name": "gpu", "arn": made["arn"]}]}
    found = {"distributionConfiguration": {"distributions": made["distributions"], "timeoutMinutes": 60}}
    with Stubber(caller._client("imagebuilder")) as stubber:
        stubber.add_response("list_distribution_configurations", summaries)
        stubber.add_response("get_distribution_configuration", found, {"distributionConfigurationArn": made["arn"]})
        return list(image_builder.SERVICE.regional[0](caller))


def test_the_plan_and_the_listing_agree(plan):
    made = distribute(plan, {"targetAccountIds": [A]})
    assert listed(made) == [transfer for _, transfer in plan.estate().stated(Transfer)] != []


def test_a_live_distribution_to_an_organisation_is_in_doubt(plan):
    made = distribute(plan, {"launchPermission": {"organizationArns": [ORGANIZATION]}})
    assert [type(fact) for fact in listed(made)] == [Doubt]
