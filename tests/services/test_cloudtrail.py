from dataclasses import replace

import pytest

from bulkhead.isolation.checks.permissions import _trail_flaw
from bulkhead.services import cloudtrail, cloudtrail_lake
from bulkhead.services.base.facts import Transfer
from support.planner import PLATFORM, REGION, A, B, policy, root
from support.stubbed import read_stubbed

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


def test_the_policies_of_lakes_stores_and_dashboards_are_read_live(plan):
    store = plan.add("cloudtrail.EventDataStore", name="events")["arn"]
    dashboard, shared = f"arn:aws:cloudtrail:{REGION}:{B}:dashboard/usage", policy(root(A), "cloudtrail:*")
    estate = read_stubbed(
        cloudtrail_lake.SERVICE,
        ("cloudtrail list_event_data_stores", {"EventDataStores": [{"EventDataStoreArn": store, "Name": "events"}]}),
        ("cloudtrail get_resource_policy", {"ResourcePolicy": shared}),
        ("cloudtrail list_dashboards", {"Dashboards": [{"DashboardArn": dashboard}]}),
        ("cloudtrail get_resource_policy", {}),
    )
    found = {arn: [own.document for own in resource.policies] for arn, resource in estate.access.resources.items()}
    assert found == {store: [shared], dashboard: []}
    assert (plan.rules(), plan.estate().access.resources[store].name) == (set(), "events")
