"""KMS: key policies are left to the sandbox's own evaluation, and a digest is signed as it is."""

from typing import Any

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils
from moto.core.responses import ActionResult
from moto.kms.responses import KmsResponse

from bulkhead.sandbox.cloud.patching import Method, around, instead


@instead(KmsResponse)
def _validate_key_policy(call: Any, key_id: str, action: str) -> None:
    """Skip moto's check, which reads a Deny without its principals or its conditions."""


@around(KmsResponse)
def sign(original: Method, call: Any) -> Any:
    """Sign a digest without hashing it again, for the one algorithm that cosign uses."""
    answer = original(call)
    if (call._get_param("MessageType"), call._get_param("SigningAlgorithm")) != ("DIGEST", "ECDSA_SHA_256"):
        return answer
    key = call.kms_backend.describe_key(call._get_param("KeyId")).private_key.private_key
    signature = key.sign(call._get_param("Message"), ec.ECDSA(utils.Prehashed(hashes.SHA256())))
    return ActionResult({**answer.result, "Signature": signature})
