"""AWS Backup: a vault's access policy."""

import json
from typing import Any

from moto.backup import urls
from moto.backup.exceptions import ResourceNotFoundException
from moto.backup.responses import BackupResponse

from bulkhead.sandbox.cloud.patching import extra, missing

urls.url_paths["{0}/backup-vaults/(?P<name>[^/]+)/access-policy$"] = BackupResponse.dispatch


def _vault(call: Any) -> Any:
    return call.backup_backend.describe_backup_vault(call._get_param("BackupVaultName"))


@missing(BackupResponse)
def put_backup_vault_access_policy(call: Any) -> str:
    extra(_vault(call), "policy")["Policy"] = call._get_param("Policy")
    return "{}"


@missing(BackupResponse)
def get_backup_vault_access_policy(call: Any) -> str:
    vault = _vault(call)
    if not (stored := extra(vault, "policy")):
        raise ResourceNotFoundException(f"Backup vault {vault.backup_vault_name} has no policy")
    return json.dumps({"BackupVaultName": vault.backup_vault_name, "BackupVaultArn": vault.backup_vault_arn, **stored})


@missing(BackupResponse)
def delete_backup_vault_access_policy(call: Any) -> str:
    extra(_vault(call), "policy").clear()
    return "{}"
