"""Amazon Data Lifecycle Manager, whose policies take snapshots of disks and can share each one as it is made."""

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.shares import shared_with
from bulkhead.services.base.types import Modelled, Service
from bulkhead.services.ebs import DISK_SNAPSHOT


def _shares(arn: str, description: str, accounts: list[str]) -> ResourcePolicy:
    """Return the shares of every snapshot that a policy takes. The policy's ARN stands for them all."""
    return shared_with(DISK_SNAPSHOT, arn, f"of the lifecycle policy {description}", accounts)


def _policy(plan: Plan, resource: PlannedResource) -> None:
    accounts = list(values_at(resource["policyDetails"], "schedules.shareRule.targetAccounts"))
    plan.state(resource, _shares(resource["arn"], resource["description"], accounts))


def _list_policies(caller: Calls) -> Listed:
    for summary in caller.listed("dlm get_lifecycle_policies", "Policies"):
        policy = caller.one("dlm get_lifecycle_policy", PolicyId=summary["PolicyId"])["Policy"]
        accounts = list(values_at(policy, "PolicyDetails.Schedules.ShareRules.TargetAccounts"))
        yield _shares(policy["PolicyArn"], policy["Description"], accounts)


SERVICE = Service(
    "Data Lifecycle Manager",
    {
        "dlm.LifecyclePolicy": Modelled(
            _policy,
            id="policy-{digest}",
            arn="dlm:{region}:{account}:policy/{id}",
            # These say what kind of policy it is, and when a share ends.
            despite=(
                "defaultPolicy",
                "policyDetails.policyLanguage",
                "policyDetails.policyType",
                "policyDetails.schedules.shareRule",
            ),
        )
    },
    clients=("dlm",),
    regional=(_list_policies,),
    permissions=("dlm:GetLifecyclePolicies", "dlm:GetLifecyclePolicy"),
)
