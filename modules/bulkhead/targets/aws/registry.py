"""A lab's artifacts on AWS: repositories in ECR, and signing keys in KMS."""

from bulkhead.artifacts import keys
from bulkhead.artifacts.signing import SigningKey
from bulkhead.artifacts.tools import OciTools
from bulkhead.aws_client import Caller
from bulkhead.spec.model import Lab


class AwsRegistry:
    """The `TargetRegistry` for AWS."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def prepare(self, caller: Caller, tools: OciTools) -> None:
        """Give the tools the caller's credentials, since cosign makes its own calls to KMS."""
        access_key, secret_key, token = _credentials(caller)
        tools.environment |= {
            "AWS_ACCESS_KEY_ID": access_key,
            "AWS_SECRET_ACCESS_KEY": secret_key,
            "AWS_SESSION_TOKEN": token,
            "AWS_REGION": self._lab.region,
        }

    def signing_keys(self, caller: Caller, tools: OciTools) -> dict[str, SigningKey]:
        return keys.in_kms(self._lab.name, caller)


def _credentials(caller: Caller) -> tuple[str, str, str]:
    """Return the keys of the role that the caller has assumed, or else those that its session came with."""
    if "aws_access_key_id" in (settings := caller.settings):
        return settings["aws_access_key_id"], settings["aws_secret_access_key"], settings["aws_session_token"]
    frozen = caller.session.get_credentials().get_frozen_credentials()
    return frozen.access_key, frozen.secret_key, frozen.token
