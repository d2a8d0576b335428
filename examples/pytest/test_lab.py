def test_tenants_are_isolated(bulkhead_plan):
    assert bulkhead_plan.verify().verdict == "holds"
    assert bulkhead_plan.reach("tenant-a-gpu-0", "tenant-b-gpu-0", port=22).verdict == "blocked"


def test_a_stopped_trail_is_noticed(bulkhead_sandbox):
    cloudtrail = bulkhead_sandbox.session("management").client("cloudtrail")
    [trail] = cloudtrail.describe_trails()["trailList"]
    cloudtrail.stop_logging(Name=trail["TrailARN"])
    assert [finding.rule for finding in bulkhead_sandbox.live().verify().findings] == ["audit-trail"]
