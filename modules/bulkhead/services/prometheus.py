"""Amazon Managed Service for Prometheus: workspaces, and the policies that let others query or write to them."""

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

WORKSPACE = ResourceKind("Prometheus workspace", "aps", ("workspace",))
_TUNE = "It only says how a workspace computes and keeps its metrics."


def _policy_fact(workspace: Item, policy: object) -> ResourcePolicy:
    return ResourcePolicy(WORKSPACE.name, workspace["arn"], workspace.get("alias") or workspace["workspaceId"], policy)


def _workspace_outputs(given: Item) -> Item:
    return {"prometheusEndpoint": f"https://aps-workspaces.{given['region']}.amazonaws.com/workspaces/{given['id']}/"}


def _workspace(plan: Plan, resource: PlannedResource) -> None:
    workspace = {"arn": resource["arn"], "alias": resource["alias"], "workspaceId": resource.id}
    plan.state(resource, _policy_fact(plan.remember(workspace, resource.id), None))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    workspace_id = resource["workspaceId"]
    arn = f"arn:aws:aps:{resource.region}:{resource.account}:workspace/{workspace_id}"
    workspace = plan.find(workspace_id) or {"arn": arn, "workspaceId": workspace_id}
    plan.state(resource, _policy_fact(workspace, resource["policyDocument"]))


def _list_workspaces(caller: Calls) -> Listed:
    for workspace in caller.listed("amp list_workspaces", "workspaces"):
        by_id = {"workspaceId": workspace["workspaceId"]}
        policy = caller.one("amp describe_resource_policy", absent="ResourceNotFoundException", **by_id)
        yield _policy_fact(workspace, policy.get("policyDocument"))


SERVICE = Service(
    "Managed Prometheus",
    {
        "amp.Workspace": Modelled(
            _workspace,
            holds_data=True,
            id="ws-{digest}",
            arn="aps:{region}:{account}:workspace/{id}",
            outputs=_workspace_outputs,
        ),
        "amp.ResourcePolicy": Modelled(_policy),
        "amp.AlertManagerDefinition": Harmless("It sends alerts only to the receivers that it names."),
        "amp.QueryLoggingConfiguration": Harmless(
            "It logs only to the destinations whose ARNs it names.", despite=("destinations",)
        ),
        "amp.RuleGroupNamespace": Harmless(_TUNE),
        "amp.WorkspaceConfiguration": Harmless(_TUNE),
        "amp.Scraper": Harmless(
            "It scrapes from private addresses, into the workspace whose ARN it names.",
            despite=("destination", "source.eks.subnetIds", "source.eks.securityGroupIds", "source.vpc"),
        ),
    },
    kinds=(WORKSPACE,),
    clients=("amp",),
    regional=(_list_workspaces,),
    permissions=("aps:DescribeResourcePolicy", "aps:ListWorkspaces"),
)
