"""Amazon S3 Glacier: vaults, with their access policies, lock policies and notifications."""

from bulkhead.services.base.destinations import transfers_at
from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import arn_beside, last_part, own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Modelled, Service

VAULT = ResourceKind("Glacier vault", "glacier", ("vault",))


def _lock_fact(arn: str, policy: object) -> ResourcePolicy:
    return ResourcePolicy(VAULT.name, arn, last_part(arn), policy, "lock policy")


def _vault(plan: Plan, resource: PlannedResource) -> None:
    sent = transfers_at(resource.values, f"{VAULT} {resource['name']}", {"notification.snsTopic": "notification"})
    plan.state(resource, own_policy(VAULT, resource["arn"], resource["accessPolicy"]), *sent)


def _lock(plan: Plan, resource: PlannedResource) -> None:
    arn = arn_beside(resource, "glacier", f"vaults/{resource['vaultName']}")
    plan.state(resource, _lock_fact(arn, required(resource, "policy")))


def _list_vaults(caller: Calls) -> Listed:
    for vault in caller.listed("glacier list_vaults", "VaultList"):
        arn, asked = vault["VaultARN"], {"absent": "ResourceNotFoundException", "vaultName": vault["VaultName"]}
        policy = caller.one("glacier get_vault_access_policy", **asked).get("policy", {})
        yield own_policy(VAULT, arn, policy.get("Policy"))
        if lock := caller.one("glacier get_vault_lock", **asked).get("Policy"):
            yield _lock_fact(arn, lock)


SERVICE = Service(
    "Glacier",
    {
        "glacier.Vault": Modelled(_vault, holds_data=True, id="{name}", arn="glacier:{region}:{account}:vaults/{name}"),
        "glacier.VaultLock": Modelled(_lock),
    },
    kinds=(VAULT,),
    clients=("glacier",),
    regional=(_list_vaults,),
    permissions=("glacier:GetVaultAccessPolicy", "glacier:GetVaultLock", "glacier:ListVaults"),
)
