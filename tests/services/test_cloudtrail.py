from dataclasses import replace

import pytest

from bulkhead.isolation.checks.permissions import _trail_flaw
from bulkhead.services import cloudtrail
from bulkhead.services.base.facts import Transfer
from support.planner import PLATFORM, A, B

MANAGEMENT_EVENTS = {"field": "eventCategory", "equals": ["Management"]}
WHOLE = {"s3BucketName": "archive", "isOrganizationTrail": True, "isMultiRegionTrail": True}


def advanced(*fields):
    return {"advancedEventSelectors": [{"fieldSelectors": list(fields)}]}


@pytest.mark.parametrize(
    ("selectors", "omitted"),
    [
        ({}, ""),
        ({"eventSelectors": [{"readWriteType": "All"}]}, ""),
        ({"eventSelectors": [{"readWriteType": "ReadOnly"}, {"readWriteType": "WriteOnly"}]}, ""),
        ({"eventSelectors": [{"readWriteType": "ReadOnly"}]}, "writes"),
        ({"eventSelectors": [{"includeManagementEvents": False}]}, "reads and writes"),
        (advanced(MANAGEMENT_EVENTS), ""),
        (advanced(MANAGEMENT_EVENTS, {"field": "eventSource", "notEquals": ["kms.amazonaws.com"]}), ""),
        (advanced(MANAGEMENT_EVENTS, {"field": "readOnly", "equals": ["false"]}), "reads"),
        (advanced(MANAGEMENT_EVENTS, {"field": "eventSource", "equals": ["kms.amazonaws.com"]}), "reads and writes"),
        (advanced({"field": "eventCategory", "equals": ["Data"]}), "reads and writes"),
    ],
)
def test_a_trail_whose_selectors_leave_out_management_events_is_flawed(plan, selectors, omitted):
    plan.add("cloudtrail.Trail", **WHOLE, **selectors)
    [trail] = plan.estate().access.trails
    assert _trail_flaw(trail, "arn:aws:s3:::archive") == (omitted and f"leaves out management events ({omitted})")


@pytest.mark.parametrize(("account", "rules"), [(A, {"data-transfer"}), (B, set()), (PLATFORM, set())])
def test_a_trail_may_not_write_to_another_tenant(plan, account, rules):
    plan.add("cloudtrail.Trail", s3BucketName=plan.add("s3.Bucket", account=account, bucket="calls")["bucket"])
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree(plan, cloud):
    client = cloud.client("cloudtrail", PLATFORM)
    cloud.client("s3", PLATFORM).create_bucket(Bucket="trail-of-nothing")
    client.create_trail(Name="nothing", S3BucketName="trail-of-nothing")
    client.put_event_selectors(TrailName="nothing", EventSelectors=[{"IncludeManagementEvents": False}])
    inputs = {"name": "nothing", "s3BucketName": "trail-of-nothing", "enableLogging": False}
    plan.add("cloudtrail.Trail", account=PLATFORM, **inputs, eventSelectors=[{"includeManagementEvents": False}])
    planned, deployed = plan.estate(), cloud.read(cloudtrail.SERVICE, account=PLATFORM)
    assert planned.access.trails == deployed.access.trails != [replace(planned.access.trails[0], omits=[])]
    assert planned.stated(Transfer) == deployed.stated(Transfer)
