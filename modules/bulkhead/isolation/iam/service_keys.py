"""Work out the condition keys that a service adds to a request, from the Service Authorization Reference.

A key that describes the resource or a required parameter is unknown, unless the ARN gives it. The key of an optional
parameter is absent, and so is one that the reference does not list for the action.
"""

import re
from collections.abc import Iterator
from functools import cache

from bulkhead.isolation.iam import actions
from bulkhead.isolation.iam.patterns import Context, Unknown, like

ANYTHING = Unknown("*")
PERHAPS = Unknown("*", may_be_absent=True)

# These keys are absent by default. Each is an optional parameter that the API calls by another name, or is set only
# when the call comes through something else.
_OPTIONAL = (
    "dynamodb:enclosingoperation",
    "dynamodb:fis*",
    "ec2:createaction",
    "ec2:fis*",
    "iam:associatedresourcearn",
    "iam:permissionsboundary",
    "iam:roletemplatearn",
    "kms:encryptioncontext*",
    "kms:grantconstraint*",
    "kms:grantisforawsresource",
    "kms:recipientattestation:*",
    "kms:requestalias",
    "kms:viaservice",
    "lambda:eventsourcetoken",
    "lambda:invokedviafunctionurl",
    "s3:accessgrant*",
    "s3:accesspoint*",
    "s3:dataaccesspoint*",
    "s3:if-*",
    "s3:locationconstraint",
    "s3:object-lock-*",
    "s3:signatureage",
    "s3:x-amz-*",
    "sts:requestcontext*",
    "sts:roleauthorizedbyidp",
)
# The service fills these in when the caller leaves the parameter out.
_WITH_A_DEFAULT = frozenset(
    (
        "dynamodb:select",
        "kms:encryptionalgorithm",
        "kms:keyorigin",
        "kms:keyspec",
        "kms:keyusage",
        "kms:messagetype",
        "kms:multiregion",
        "s3:versionid",
        "s3:x-amz-content-sha256",
    )
)
_TAG_KEY = re.compile(r"[/:][$<]|tag-key$|tagkeys$")
_REQUEST_TAG = "aws:requesttag/"
# boto3 knows these services by other names than IAM does.
_API_NAMES = {
    "elasticfilesystem": "efs",
    "elasticloadbalancing": "elbv2",
    "elasticmapreduce": "emr",
    "states": "stepfunctions",
}


def value(key: str, action: str, arn: str, given: Context, *, is_example: bool) -> str | None:
    """Return the key's value, or None if the request lacks it. The ARN of an example stands for many resources."""
    if key == "aws:tagkeys" or key.startswith(_REQUEST_TAG):
        return _tag_value(key, action, given)
    if key.partition(":")[0] != action.partition(":")[0] or _TAG_KEY.search(key):
        return None
    for kind, keys, parts in _matching_types(action, arn):
        if key in keys:
            name = key.partition(":")[2]
            last = next(reversed(parts.values()), None) if name == f"{kind}id" else None
            return (None if is_example else parts.get(name, last)) or PERHAPS
    return _parameter_value(key, action)


def _tag_value(key: str, action: str, given: Context) -> str | None:
    """Return the value of a request's tag key.

    Tags are required by the actions that add or remove them, and no other.
    """
    has_tags = any(name.startswith(_REQUEST_TAG) for name in given)
    listed = actions.tagging_keys(action)
    if key == "aws:tagkeys":
        return ANYTHING if has_tags or key in listed else None
    if has_tags or not any(name.startswith(_REQUEST_TAG) for name in listed):
        return None
    names = given.get("aws:tagkeys")
    if names is None:
        return PERHAPS
    is_named = key.removeprefix(_REQUEST_TAG) in map(str.lower, (names,) if isinstance(names, str) else names)
    return ANYTHING if is_named else None


def _matching_types(action: str, arn: str) -> Iterator[tuple[str, frozenset[str], dict[str, str]]]:
    """Yield each type of resource that the ARN fits, with its keys and the named parts of the ARN."""
    for kind, template, keys in actions.keys_of_resources(action):
        if found := _arn_pattern(template).fullmatch(arn):
            names = map(str.lower, re.findall(r"\$\{([^}]*)\}", template))
            yield re.sub("[ _-]", "", kind.lower()), keys, dict(zip(names, found.groups(), strict=True))


@cache
def _arn_pattern(template: str) -> re.Pattern[str]:
    *pieces, end = map(re.escape, re.split(r"\$\{[^}]*\}", template))
    return re.compile("([^:/]*)".join(pieces) + "(.*)" + end if pieces else end)


@cache
def _parameter_value(key: str, action: str) -> str | None:
    """Return the value of a key that stands for one of the call's parameters, or None if it is optional."""
    if key not in actions.condition_keys(action):
        return None
    if key in _WITH_A_DEFAULT:
        return PERHAPS
    if any(like(pattern, key) for pattern in _OPTIONAL):
        return None
    is_required = _parameters(action).get(key.partition(":")[2].replace("-", ""))
    return PERHAPS if is_required is None else ANYTHING if is_required else None


@cache
def _parameters(action: str) -> dict[str, bool]:
    """Return whether each parameter of the action's API call is required, by its name in lower case."""
    # Importing botocore takes 0.1 s, and few requests need it.
    import botocore.exceptions
    import botocore.loaders

    service, _, name = action.partition(":")
    try:
        model = botocore.loaders.Loader().load_service_model(_API_NAMES.get(service, service), "service-2")
    except botocore.exceptions.UnknownServiceError:
        return {}
    if service == "s3" and name.startswith("ListBucket"):
        name = "ListObjects"
    shape = model["shapes"].get(model["operations"].get(name, {}).get("input", {}).get("shape"), {})
    return {member.lower(): member in shape.get("required", ()) for member in shape.get("members", ())}
