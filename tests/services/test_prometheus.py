import pytest

from bulkhead.services import prometheus
from support.planner import A, B, policy, root


@pytest.mark.parametrize("is_planned", [True, False])
@pytest.mark.parametrize(("who", "rules"), [(A, {"tenant-access"}), (B, set())])
def test_a_workspaces_policy_is_judged(plan, who, rules, is_planned):
    workspace_id = plan.add("amp.Workspace", alias="metrics").id if is_planned else "ws-made-elsewhere"
    plan.add("amp.ResourcePolicy", workspaceId=workspace_id, policyDocument=policy(root(who), "aps:QueryMetrics"))
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree(plan, cloud):
    document, client = policy(root(A), "aps:QueryMetrics"), cloud.client("amp")
    for alias in ("private", "shared"):
        planned_id = plan.add("amp.Workspace", alias, alias=alias).id
        deployed_id = client.create_workspace(alias=alias)["workspaceId"]
    plan.add("amp.ResourcePolicy", workspaceId=planned_id, policyDocument=document)
    client.put_resource_policy(workspaceId=deployed_id, policyDocument=document)
    planned, deployed = (
        {
            resource.name: [found.document for found in resource.policies]
            for resource in estate.access.resources.values()
        }
        for estate in (plan.estate(), cloud.read(prometheus.SERVICE))
    )
    assert planned == deployed == {"private": [], "shared": [document]}
