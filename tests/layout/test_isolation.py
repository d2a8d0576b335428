"""The deployed lab, as `verify` sees it."""

from support.estate import RANGES, in_vpc

RUNNER, A0, B0 = "sandbox-platform-runner", "tenant-a-gpu-0", "tenant-b-gpu-0"


def test_the_platform_reaches_a_tenant_and_another_tenant_does_not(bulkhead_plan, bulkhead_sandbox):
    for estate in (bulkhead_plan, bulkhead_sandbox.live()):
        assert estate.verify().verdict == "holds"
        assert estate.reach(RUNNER, B0, port=22).verdict == "reachable"
        assert estate.reach(A0, B0, port=22).verdict == "blocked"


def test_up_the_sandbox_its_snapshot_and_the_plan_agree(deployed):
    deployed.run("snapshot", "estate")
    live = deployed.json("verify")
    assert (live["verdict"], live["findings"]) == ("holds", [])
    assert {(grant["source"], grant["area"]) for grant in live["access"]} == {
        (owner, area) for owner in RANGES for area in ("network", "iam", "dns")
    }
    assert deployed.json("verify", "--snapshot", "estate") == live
    for other in (deployed.first_up, deployed.json("verify", "--plan")):
        assert (other["verdict"], other["access"]) == ("holds", live["access"])


def test_up_fails_on_a_violation_that_it_does_not_manage_until_it_is_waived(copy):
    [group] = (
        group
        for group in in_vpc(copy, "tenant-a", "describe_security_groups", "SecurityGroups")
        if group["GroupName"].endswith("gpu-hosts")
    )
    rule = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "CidrIp": RANGES["tenant-b"]}
    copy.aws("tenant-a", "ec2").authorize_security_group_ingress(GroupId=group["GroupId"], **rule)
    result = copy.json("up", "--only=organization", "--no-refresh", status=1)
    [finding] = result["findings"]
    assert (result["ok"], result["verdict"], finding["rule"]) == (True, "violated", "open-group")

    waiver = f"{{rule: open-group, subject: '{finding['subject']}', reason: Migration, expires: 2999-01-01}}"
    copy.write_lab(f"{(copy.home / 'sandbox/sandbox/project/lab.yaml').read_text()}waivers: [{waiver}]\n")
    assert "Isolation holds in the sandbox of sandbox, 1 waived." in copy.run("verify").stdout
