"""AWS Backup: vaults and their policies, and the vaults that plans copy to."""

import math

from bulkhead.services.base.destinations import delivering, transfers_at
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import arn_beside, own_policy, required, with_inline_policy
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

VAULT = ResourceKind("backup vault", "backup", ("backupvault", "recoverypoint"))

# This maps the provider's path to each vault that a plan names by its ARN to AWS's.
_COPIES = {
    "rules.copyActions.destinationVaultArn": "Rules.CopyActions.DestinationBackupVaultArn",
    "rules.targetLogicallyAirGappedBackupVaultArn": "Rules.TargetLogicallyAirGappedBackupVaultArn",
}


def _policy(plan: Plan, resource: PlannedResource) -> None:
    arn = arn_beside(resource, "backup", f"backup-vault:{resource['backupVaultName']}")
    plan.state(resource, own_policy(VAULT, arn, required(resource, "policy")))


def _expiry(inputs: Item) -> dict[str, float]:
    """Return the days for which each rule of a plan keeps its backups."""
    rules = (rule for rule in values_at(inputs, "rules") if isinstance(rule, dict))
    days = {rule.get("ruleName"): next(values_at(rule, "lifecycle.deleteAfter"), math.inf) for rule in rules}
    return {f"backups of the rule {name}": after for name, after in days.items() if after != math.inf}


def _list_vaults(caller: Calls) -> Listed:
    for vault in caller.listed("backup list_backup_vaults", "BackupVaultList"):
        asked = {"absent": "ResourceNotFoundException", "BackupVaultName": vault["BackupVaultName"]}
        policy = caller.one("backup get_backup_vault_access_policy", **asked)
        yield own_policy(VAULT, vault["BackupVaultArn"], policy.get("Policy"))


def _list_plans(caller: Calls) -> Listed:
    for listed in caller.listed("backup list_backup_plans", "BackupPlansList"):
        found = caller.one("backup get_backup_plan", BackupPlanId=listed["BackupPlanId"])["BackupPlan"]
        yield from transfers_at(
            found, f"backup plan {found['BackupPlanName']}", dict.fromkeys(_COPIES.values(), "copy")
        )


_VAULT = Modelled(
    with_inline_policy(VAULT), holds_data=True, id="{name}", arn="backup:{region}:{account}:backup-vault:{name}"
)

SERVICE = Service(
    "Backup",
    {
        "backup.Vault": _VAULT,
        "backup.LogicallyAirGappedVault": _VAULT,
        "backup.VaultPolicy": Modelled(_policy),
        "backup.VaultNotifications": Modelled(
            delivering("backup vault", "backupVaultName", {"snsTopicArn": "notification"})
        ),
        "backup.Plan": Modelled(
            delivering("backup plan", "name", dict.fromkeys(_COPIES, "copy")),
            arn="backup:{region}:{account}:backup-plan:{id}",
            expiry=_expiry,
        ),
        "backup.Framework": Harmless("It only audits backups."),
        "backup.GlobalSettings": Harmless(
            "A copy to another account also needs a plan and a policy, which are judged."
        ),
        "backup.RegionSettings": Harmless("It only says which services are backed up."),
        "backup.ReportPlan": Harmless(
            "It reports on jobs. Only the organisation's administrators can have it cover other accounts.",
            despite=("reportSetting.accounts", "reportSetting.organizationUnits"),
            writes_to=("reportDeliveryChannel.s3BucketName",),
        ),
        "backup.RestoreTestingPlan": Harmless("It only says when to test restores, in the same account."),
        "backup.RestoreTestingSelection": Harmless("It restores in the same account, for as long as a test takes."),
        "backup.Selection": Harmless("It only says what a plan backs up, and the plan's copies are judged."),
        "backup.VaultLockConfiguration": Harmless("It only limits how long new backups are kept."),
    },
    kinds=(VAULT,),
    clients=("backup",),
    regional=(_list_vaults, _list_plans),
    permissions=(
        "backup:GetBackupPlan",
        "backup:GetBackupVaultAccessPolicy",
        "backup:ListBackupPlans",
        "backup:ListBackupVaults",
    ),
)
