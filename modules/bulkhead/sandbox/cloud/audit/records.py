"""A call and its answer as CloudTrail's record."""

import json
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from botocore.awsrequest import HeadersDict
from botocore.parsers import create_parser
from werkzeug.wrappers import Response

from bulkhead.sandbox.cloud.audit.redaction import Redactor
from bulkhead.sandbox.cloud.call import HOME_REGION, Call, MalformedCall
from bulkhead.sandbox.cloud.permissions.identities import CallerIdentity
from bulkhead.sandbox.cloud.permissions.needs import AccessCheck
from bulkhead.sandbox.cloud.sessions import timestamp

TrailRecord = dict[str, Any]

GLOBAL_SOURCES = ("iam.amazonaws.com", "organizations.amazonaws.com", "route53.amazonaws.com")

_DATA = re.compile(
    r"""s3:((Copy|Delete|Get|Head|List|Put|Restore|Select)Object(?!Lock).*|HeadBucket|.*MultipartUploads?|.*Parts?(Copy)?)
    |sqs:.*Message.*|sns:Publish.*|lambda:Invoke.*|dynamodb:(.*Items?|Query|Scan)|kinesis:.*Records?
    |logs:PutLogEvents|cloudwatch:PutMetricData""",
    re.VERBOSE,
)
_LARGEST_FIELD = 100_000  # CloudTrail leaves out the content of a larger field.
_SPELLINGS = {
    "cloudtrail": "CloudTrail",
    "ec2": "EC2",
    "ecr": "ECR",
    "eks": "EKS",
    "hostedzone": "HostedZone",
    "iam": "IAM",
    "kms": "KMS",
    "natgateway": "NatGateway",
    "secretsmanager": "SecretsManager",
    "ssm": "SSM",
    "vpc": "VPC",
}


def of(call: Call, who: CallerIdentity, needs: Sequence[AccessCheck], response: Response) -> Iterator[TrailRecord]:
    """Yield a call's records: one for the caller's account, and one for the resource's if that is another."""
    source, is_data = f"{call.service}.amazonaws.com", bool(_DATA.fullmatch(call.action))
    record: TrailRecord = {
        "eventVersion": "1.11",
        "userIdentity": _identity(call, who),
        "eventTime": timestamp(time.time()),
        "eventSource": source,
        "eventName": call.operation,
        "awsRegion": HOME_REGION if source in GLOBAL_SOURCES else call.region,
        "sourceIPAddress": call.origin.address,
        "userAgent": call.headers.get("User-Agent", "")[:1024],
        **_exchange(call, response),
        "requestID": response.headers.get("x-amzn-RequestId") or response.headers.get("x-amz-request-id") or call.id,
        "readOnly": not call.writes,
        "resources": list(_resources(call, who, needs)),
        "eventType": "AwsApiCall",
        "managementEvent": not is_data,
        **({"vpcEndpointId": call.origin.endpoint} if call.origin.endpoint else {}),
        "eventCategory": "Data" if is_data else "Management",
    }
    owner = needs[0].resource.account if needs and needs[0].resource else None
    # AWS does not tell a role's account of a stranger's failed attempt at it.
    is_shared = owner not in (None, who.account) and not (call.service == "sts" and "errorCode" in record)
    if is_shared:
        record["sharedEventID"] = str(uuid.uuid4())
        stranger = {"type": "AWSAccount", "principalId": who.user_id, "accountId": who.account or "anonymous"}
        yield record | {"userIdentity": stranger, "eventID": str(uuid.uuid4()), "recipientAccountId": owner}
    if who.account:
        yield record | {"eventID": str(uuid.uuid4()), "recipientAccountId": who.account}


def _identity(call: Call, who: CallerIdentity) -> TrailRecord:
    fields = {"principalId": who.user_id, "arn": who.arn, "accountId": who.account, "accessKeyId": call.access_key}
    issuer = who.session.issuer if who.session else who.role_arn
    if not issuer or issuer == who.arn:
        return {"type": "IAMUser", **fields, "userName": who.arn.rpartition("/")[2]}
    context: TrailRecord = {
        "sessionIssuer": {
            "type": "Role" if who.role_arn else "IAMUser",
            "principalId": who.session.issuer_id if who.session else who.user_id.partition(":")[0],
            "arn": issuer,
            "accountId": who.account,
            "userName": issuer.rpartition("/")[2],
        }
    }
    if who.session:
        context["attributes"] = {"creationDate": timestamp(who.session.issued), "mfaAuthenticated": "false"}
        context |= {"ec2RoleDelivery": "2.0"} if who.session.instance else {}
    return {"type": "AssumedRole" if who.role_arn else "FederatedUser", **fields, "sessionContext": context}


def _exchange(call: Call, response: Response) -> TrailRecord:
    """Return the fields for the request, and for the error or the result. As on AWS, a read's result is left out."""
    redactor, failed = Redactor(call.service), response.status_code >= 400
    fields: TrailRecord = {"requestParameters": None, "responseElements": None}
    if not call.model:
        return ({"errorCode": "UnknownOperationException"} if failed else {}) | fields
    with suppress(MalformedCall):
        if call.parameters:
            fields["requestParameters"] = _bounded(redactor.shown(call.model.input_shape, call.parameters))
    if failed:
        error = _parsed(call, response).get("Error", {})
        code = (error.get("Code") or str(response.status_code)).replace("AccessDeniedException", "AccessDenied")
        code = f"Client.{code}" if call.protocol == "ec2" else code
        return {"errorCode": code, "errorMessage": redactor.message(error.get("Message") or "")[:1024], **fields}
    if (call.writes or call.operation == "AssumeRole") and call.model.output_shape:
        fields["responseElements"] = _bounded(redactor.shown(call.model.output_shape, _parsed(call, response))) or None
    return fields


def _parsed(call: Call, response: Response) -> TrailRecord:
    headers = HeadersDict(response.headers.items())
    parts = {"status_code": response.status_code, "headers": headers, "body": response.get_data()}
    try:
        parsed: TrailRecord = create_parser(call.protocol).parse(parts, call.model.output_shape)
    except Exception:  # moto's answers are not all of AWS's shape, and the call is recorded all the same.
        return {}
    return parsed


def _bounded(value: TrailRecord) -> TrailRecord:
    return value if len(json.dumps(value)) <= _LARGEST_FIELD else {"omitted": True, "reason": "the field is too large"}


def _resources(call: Call, who: CallerIdentity, needs: Sequence[AccessCheck]) -> Iterator[TrailRecord]:
    own = (need.resource for need in needs if need.action.startswith(f"{call.service}:") and need.resource)
    for arn, account in {resource.arn: resource.account or who.account for resource in own}.items():
        if arn.count(":") >= 5 and not arn.endswith(("*", "?")):
            yield {"accountId": account, "type": _type(arn), "ARN": arn}


def _type(arn: str) -> str:
    _, _, service, _, _, resource = arn.split(":", 5)
    if service == "s3":
        return "AWS::S3::Object" if "/" in resource else "AWS::S3::Bucket"
    first, *rest = (
        _SPELLINGS.get(word, word.capitalize()) for word in (service, *re.split("[/:]", resource)[0].split("-"))
    )
    return f"AWS::{first}::{''.join(rest)}"
