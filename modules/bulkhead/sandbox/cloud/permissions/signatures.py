"""Signature Version 4, in a header or in a presigned URL."""

import hashlib
import hmac
import re
import time
from datetime import datetime
from urllib.parse import quote

from botocore.utils import normalize_url_path

from bulkhead.sandbox.cloud.call import Call
from bulkhead.sandbox.cloud.refusals import Refusal, RefusalCause

_FIELD = re.compile(r"(Credential|SignedHeaders|Signature)=([^,\s]+)")
_REGION_IN_HOST = re.compile(r"\.([a-z]{2}(?:-[a-z]+)+-\d)\.amazonaws\.com(:\d+)?$")
_DIGEST = re.compile(r"[0-9a-f]{64}")
_MAY_BE_UNSIGNED = {"x-amz-content-sha256", "x-amz-security-token", "x-amz-user-agent"}
_SKEW_SECONDS, _LONGEST_PRESIGNED = 15 * 60, 7 * 24 * 3600


def verify(call: Call, secret: str) -> None:
    """Raise `Refusal` unless a call was signed with this secret, in full and recently."""
    presigned = "Authorization" not in call.headers
    if presigned:
        fields = {name.removeprefix("X-Amz-"): value for name, value in call.query.items()}
    else:
        fields = dict(_FIELD.findall(call.headers["Authorization"]), Date=call.headers.get("X-Amz-Date", ""))
    if (host := _REGION_IN_HOST.search(call.request.host)) and host[1] != call.region:
        raise Refusal(
            RefusalCause.WRONG_SIGNATURE, f"Credential should be scoped to a valid region, not '{call.region}'."
        )

    scope, key = fields.get("Credential", "").partition("/")[2], f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    rest = _after_the_path(call, fields.get("SignedHeaders", ""), presigned)

    def signs(path: str) -> bool:
        request = hashlib.sha256(f"{call.request.method}\n{path}\n{rest}".encode("latin-1", "replace")).hexdigest()
        text = "\n".join(["AWS4-HMAC-SHA256", fields.get("Date", ""), scope, request])
        signature = hmac.digest(key, text.encode(), "sha256").hex()
        return hmac.compare_digest(signature.encode(), fields.get("Signature", "").encode())

    # S3 signs the path as it is sent. For the other services it is escaped again, and some SDKs also normalise it.
    path = call.request.raw_path
    if not any(map(signs, (path, quote(path), quote(normalize_url_path(path))))):
        raise Refusal(
            RefusalCause.WRONG_SIGNATURE,
            "The request signature we calculated does not match the signature you provided. "
            "Check your AWS Secret Access Key and signing method.",
        )
    _check_coverage(call, fields.get("SignedHeaders", "").split(";"))
    _check_time(call, fields, presigned)


def _check_coverage(call: Call, signed: list[str]) -> None:
    """Refuse what was added to a signed request, such as a header that turns an upload into a copy."""
    present = (name for name in map(str.lower, call.headers.keys()) if name.startswith("x-amz-"))
    if unsigned := sorted({"host", *present}.difference(signed, _MAY_BE_UNSIGNED)):
        raise Refusal(
            RefusalCause.DENIED, f"There were headers present in the request which were not signed: {unsigned[0]}"
        )
    claimed = call.headers.get("X-Amz-Content-SHA256", "")
    if _DIGEST.fullmatch(claimed) and claimed != hashlib.sha256(call.body).hexdigest():
        message = "The provided 'x-amz-content-sha256' header does not match what was computed."
        raise Refusal("XAmzContentSHA256Mismatch", message)


def _check_time(call: Call, fields: dict[str, str], presigned: bool) -> None:
    try:
        age = time.time() - datetime.fromisoformat(fields["Date"]).timestamp()
        life = int(fields["Expires"]) if presigned else _SKEW_SECONDS
    except (KeyError, ValueError):
        raise Refusal(
            RefusalCause.DENIED, "The request needs a valid X-Amz-Date and, if presigned, X-Amz-Expires."
        ) from None
    if life > _LONGEST_PRESIGNED:
        raise Refusal("AuthorizationQueryParametersError", f"X-Amz-Expires must be at most {_LONGEST_PRESIGNED}.")
    if not -_SKEW_SECONDS <= age <= life:
        if presigned:
            raise Refusal(RefusalCause.DENIED, "Request has expired")
        cause = "RequestTimeTooSkewed" if call.service == "s3" else RefusalCause.WRONG_SIGNATURE
        raise Refusal(cause, "The difference between the request time and the current time is too large.", 403)


def _after_the_path(call: Call, signed_headers: str, presigned: bool) -> str:
    """Return the lines of the canonical request that follow its path."""
    pairs = (pair for pair in call.query.items(multi=True) if pair[0] != "X-Amz-Signature")
    query = "&".join(map("=".join, sorted((quote(name, ""), quote(value, "")) for name, value in pairs)))
    headers = "".join(f"{name}:{' '.join(call.headers.get(name, '').split())}\n" for name in signed_headers.split(";"))
    payload = call.headers.get("X-Amz-Content-SHA256") or (
        "UNSIGNED-PAYLOAD" if presigned and call.service == "s3" else hashlib.sha256(call.body).hexdigest()
    )
    return "\n".join([query, headers, signed_headers, payload])
