"""Errors, in the form and with the code that each of AWS's protocols gives them."""

import json
from enum import Enum
from xml.sax.saxutils import escape

from werkzeug.wrappers import Response

from bulkhead.sandbox.cloud.call import Call


class RefusalCause(Enum):
    """A reason to refuse, with its code and status from EC2, from S3, from other XML services and from JSON ones."""

    UNSIGNED = (
        ("MissingParameter", 400),
        ("AccessDenied", 403),
        ("MissingAuthenticationToken", 403),
        ("MissingAuthenticationTokenException", 400),
    )
    UNKNOWN_KEY = (
        ("AuthFailure", 401),
        ("InvalidAccessKeyId", 403),
        ("InvalidClientTokenId", 403),
        ("UnrecognizedClientException", 400),
    )
    EXPIRED = (("RequestExpired", 400), ("ExpiredToken", 400), ("ExpiredToken", 403), ("ExpiredTokenException", 400))
    WRONG_SIGNATURE = (
        ("AuthFailure", 401),
        ("SignatureDoesNotMatch", 403),
        ("SignatureDoesNotMatch", 403),
        ("InvalidSignatureException", 400),
    )
    DENIED = (
        ("UnauthorizedOperation", 403),
        ("AccessDenied", 403),
        ("AccessDenied", 403),
        ("AccessDeniedException", 400),
    )
    MALFORMED = (
        ("InvalidParameterValue", 400),
        ("InvalidRequest", 400),
        ("ValidationError", 400),
        ("ValidationException", 400),
    )


class Refusal(Exception):
    """An error that the sandbox answers a call with."""

    def __init__(self, cause: RefusalCause | str, message: str, status: int = 400) -> None:
        """Take a `RefusalCause`, or the error's code as text, which then goes with `status`."""
        super().__init__(message)
        self.cause, self._status = cause, status

    @classmethod
    def lacking(cls, message: str) -> "Refusal":
        """Return the refusal of something that the sandbox lacks. No SDK retries its status."""
        return cls("NotImplemented", message, 501)

    def response(self, call: Call) -> Response:
        is_xml = call.protocol in ("ec2", "query", "rest-xml")
        column = 0 if call.protocol == "ec2" else 1 if call.service == "s3" else 2 if is_xml else 3
        code, status = self.cause.value[column] if isinstance(self.cause, RefusalCause) else (self.cause, self._status)
        headers = {"x-amz-request-id" if call.service == "s3" else "x-amzn-RequestId": call.id}
        if is_xml:
            return Response(self._xml(call, code), status, headers, "text/xml")
        fields = {"__type": code, "message": str(self)}
        if call.protocol == "smithy-rpc-v2-cbor":
            return Response(_cbor(fields), status, headers | {"smithy-protocol": "rpc-v2-cbor"}, "application/cbor")
        if (
            call.protocol == "rest-json"
            and isinstance(self.cause, RefusalCause)
            and self.cause is not RefusalCause.MALFORMED
        ):
            status = 403
        return Response(json.dumps(fields), status, headers | {"x-amzn-ErrorType": code}, "application/json")

    def _xml(self, call: Call, code: str) -> str:
        error = f"<Code>{code}</Code><Message>{escape(str(self))}</Message>"
        if call.protocol == "ec2":
            return f"<Response><Errors><Error>{error}</Error></Errors><RequestID>{call.id}</RequestID></Response>"
        request = f"<RequestId>{call.id}</RequestId>"
        if call.backend == "s3":
            return f"<Error>{error}{request}</Error>"
        return f"<ErrorResponse><Error><Type>Sender</Type>{error}</Error>{request}</ErrorResponse>"


def _cbor(fields: dict[str, str]) -> bytes:
    texts = (text.encode() for pair in fields.items() for text in pair)
    return bytes([0xA0 + len(fields)]) + b"".join(b"\x7a" + len(text).to_bytes(4) + text for text in texts)
