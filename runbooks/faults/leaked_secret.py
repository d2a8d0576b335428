"""A tenant's credentials turn up in public, and somebody has used them."""

import secrets
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bulkhead.runbook import Fault, Stage
from bulkhead.spec.model import Tenant

from .calls import error_code
from .policies import document, statement

if TYPE_CHECKING:
    from bulkhead.aws_client import Caller

_HOSTS, _USER = "gpu-hosts", "notebook-sync"
_SECRET_FIELDS = ("SecretAccessKey", "SessionToken")


class LeakedSecret(Fault):
    variants = ("user-key", "role-session")
    hints = (
        "CloudTrail can look up events by AccessKeyId. Whose is it, and what did it do?",
        "A user's key can be switched off. A role's session cannot: it must be denied by its time of issue.",
        "Whatever it read has leaked too, and whatever it made is still theirs.",
    )

    def suits(self, tenant: Tenant) -> bool:
        return bool(tenant.secrets)

    def prepare(self, stage: Stage) -> None:
        value = stage.secret(secrets.token_urlsafe())
        stage.memory |= {"value": value, "stolen": []}
        stage.aws().one("secretsmanager put_secret_value", SecretId=_secret_id(stage), SecretString=value)

    def inject(self, stage: Stage) -> None:
        if stage.variant == "user-key":
            stage.aws().one("iam create_user", UserName=_USER)
            allowed = ("secretsmanager:GetSecretValue", "kms:Decrypt", "iam:CreateAccessKey")
            policy = document(*(statement(f"May{number}", "Allow", action) for number, action in enumerate(allowed)))
            stage.aws().one("iam put_user_policy", UserName=_USER, PolicyName="sync", PolicyDocument=policy)
            keys = _steal(stage, stage.aws().one("iam create_access_key", UserName=_USER)["AccessKey"])
            _steal(stage, stage.aws_with(keys).one("iam create_access_key", UserName=_USER)["AccessKey"])
        else:
            settings = stage.aws(role=_HOSTS).settings
            session = {
                "AccessKeyId": settings["aws_access_key_id"],
                "SecretAccessKey": settings["aws_secret_access_key"],
                "SessionToken": settings["aws_session_token"],
            }
            keys = _steal(stage, session)
        _read_secret(stage, stage.aws_with(keys))
        # A session's time of issue is in whole seconds, and a revocation covers only earlier ones.
        time.sleep(1)
        stage.alert["KEY_ID"] = keys["AccessKeyId"]

    def symptom(self, stage: Stage) -> str | None:
        stolen = stage.memory["stolen"]
        return "the leaked credentials still work" if stolen and _can_read_secret(stage, stolen[0]) else None

    def unmended(self, stage: Stage) -> str | None:
        if any(_can_read_secret(stage, keys) for keys in stage.memory["stolen"]):
            return "whoever had the key still has a way in"
        hosts, response = stage.aws(role=_HOSTS), dict[str, Any]()
        if code := error_code(lambda: response.update(_read_secret(stage, hosts))):
            return f"the tenant's own hosts now get {code} for their secret"
        if response["SecretString"] == stage.memory["value"]:
            return "a secret that was read with the key is still in use"
        return None


def _secret_id(stage: Stage) -> str:
    return str(stage.outputs()["secrets"][stage.tenant.secrets[0]])


def _read_secret(stage: Stage, caller: "Caller") -> dict[str, Any]:
    return caller.one("secretsmanager get_secret_value", SecretId=_secret_id(stage))


def _can_read_secret(stage: Stage, keys: Mapping[str, str]) -> bool:
    return not error_code(lambda: _read_secret(stage, stage.aws_with(keys)))


def _steal(stage: Stage, credentials: Mapping[str, Any]) -> dict[str, str]:
    """Remember credentials as stolen, hide their secret parts from the reports, and return them."""
    keys = {"AccessKeyId": credentials["AccessKeyId"]}
    keys |= {name: stage.secret(credentials[name]) for name in _SECRET_FIELDS if name in credentials}
    stage.memory["stolen"].append(keys)
    return keys
