import boto3
import pytest
from botocore.stub import Stubber

from bulkhead.aws_client import Caller
from bulkhead.services import image_builder
from bulkhead.services.base.facts import Transfer
from support.planner import OUTSIDER, REGION, A, B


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
        ({"launchPermission": {"organizationArns": ["arn:aws:organizations::1:organization/o-1"]}}, {"unmodelled"}),
    ],
)
def test_an_image_stays_with_its_owner(plan, image, rules):
    distribute(plan, image)
    assert plan.rules() == rules


def test_the_plan_and_the_listing_agree(plan):
    made, caller = distribute(plan, {"targetAccountIds": [A]}), Caller(boto3.Session("key", "secret"), REGION)
    summaries = {"distributionConfigurationSummaryList": [{"name": "gpu", "arn": made["arn"]}]}
    found = {"distributionConfiguration": {"distributions": made["distributions"], "timeoutMinutes": 60}}
    with Stubber(caller._client("imagebuilder")) as stubber:
        stubber.add_response("list_distribution_configurations", summaries)
        stubber.add_response("get_distribution_configuration", found, {"distributionConfigurationArn": made["arn"]})
        listed = list(image_builder.SERVICE.regional[0](caller))
    assert listed == [transfer for _, transfer in plan.estate().stated(Transfer)] != []
