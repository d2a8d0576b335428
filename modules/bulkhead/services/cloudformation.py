"""CloudFormation's resource types, in a stack's JSON template, through Cloud Control, or from the aws-native provider.

A few common types are read, with the properties that have been reviewed. Anything else is unmodelled.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from bulkhead.services import iam, lambda_, s3, sns, sqs
from bulkhead.services.base import templates
from bulkhead.services.base.documents import json_object
from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.planned import CannotReadError, NotModelledError, Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service, Unmodelled


@dataclass(frozen=True)
class _TemplateType:
    """One of CloudFormation's types. Its properties are spelt as aws-native spells them, with a small first letter."""

    properties: tuple[str, ...]
    """The reader takes these, or they let nobody in."""
    read: Callable[[Plan, PlannedResource], object] | None = None
    """This is None for a type that lets nobody in. It is given the properties as the resource's values."""
    name_property: str = ""
    arn: str = ""
    """This is the template of the ARN, from the service on."""
    ref: str = "{name}"
    """This is the template of what `Ref` gives."""
    holds_data: bool = False


def _uncapitalised(properties: Item) -> Item:
    return {key[:1].lower() + key[1:]: value for key, value in properties.items()}


def _read_as(service: Service, type_name: str, plan: Plan, resource: PlannedResource, **renamed: object) -> None:
    """Read a resource as the AWS provider's own type, whose inputs have the same names apart from `renamed`."""
    row = service.types[type_name]
    assert isinstance(row, Modelled)
    row.read(plan, replace(resource, type=type_name, values=resource.values | renamed))


def _role(plan: Plan, role: PlannedResource) -> None:
    policies = map(_uncapitalised, role["policies"] or ())
    inline = [{"name": policy["policyName"], "policy": policy["policyDocument"]} for policy in policies]
    tags = {tag["key"]: tag["value"] for tag in map(_uncapitalised, role["tags"] or ())}
    trust = role["assumeRolePolicyDocument"]
    _read_as(iam.SERVICE, "iam.Role", plan, role, assumeRolePolicy=trust, inlinePolicies=inline, tagsAll=tags)


def _permission(plan: Plan, permission: PlannedResource) -> None:
    organization = permission["principalOrgID"] or permission["principalOrgId"]
    renamed = {"function": permission["functionName"], "principalOrgId": organization}
    _read_as(lambda_.SERVICE, "lambda.Permission", plan, permission, **renamed)


def _url(plan: Plan, url: PlannedResource) -> None:
    renamed = {"functionName": url["targetFunctionArn"], "authorizationType": url["authType"]}
    _read_as(lambda_.SERVICE, "lambda.FunctionUrl", plan, url, **renamed)


def _state_policy(kind: ResourceKind, arns: list[str], plan: Plan, resource: PlannedResource) -> None:
    document = json_object(resource["policyDocument"], "policy")
    plan.state(resource, *(ResourcePolicy(kind.name, arn, arn.split(":")[5], document, replaces=True) for arn in arns))


def _bucket_policy(plan: Plan, policy: PlannedResource) -> None:
    _state_policy(s3.BUCKET, [f"arn:aws:s3:::{policy['bucket']}"], plan, policy)


def _queue_policy(plan: Plan, policy: PlannedResource) -> None:
    arns = [":".join([f"arn:aws:sqs:{policy.region}", *url.split("/")[-2:]]) for url in policy["queues"]]
    _state_policy(sqs.QUEUE, arns, plan, policy)


def _topic_policy(plan: Plan, policy: PlannedResource) -> None:
    _state_policy(sns.TOPIC, policy["topics"], plan, policy)


_ROLE = ("assumeRolePolicyDocument", "policies", "managedPolicyArns", "permissionsBoundary", "path")
_SOURCE = ("sourceAccount", "sourceArn", "principalOrgID", "principalOrgId", "functionUrlAuthType")
_QUEUE = ("fifoQueue", "delaySeconds", "messageRetentionPeriod", "visibilityTimeout", "redrivePolicy")
_TYPES = {
    "AWS::IAM::Role": _TemplateType(
        (*_ROLE, "maxSessionDuration"), _role, "roleName", "iam::{account}:role{path}{name}"
    ),
    "AWS::Lambda::Permission": _TemplateType(("action", "functionName", "principal", *_SOURCE), _permission),
    "AWS::Lambda::Url": _TemplateType(("authType", "targetFunctionArn", "qualifier", "cors", "invokeMode"), _url),
    "AWS::Logs::LogGroup": _TemplateType(
        ("retentionInDays", "kmsKeyId", "logGroupClass"),
        name_property="logGroupName",
        arn="logs:{region}:{account}:log-group:{name}:*",
        holds_data=True,
    ),
    "AWS::S3::Bucket": _TemplateType(
        ("bucketEncryption", "ownershipControls", "publicAccessBlockConfiguration", "versioningConfiguration"),
        name_property="bucketName",
        arn="s3:::{name}",
        holds_data=True,
    ),
    "AWS::S3::BucketPolicy": _TemplateType(("bucket", "policyDocument"), _bucket_policy),
    "AWS::SNS::Topic": _TemplateType(
        ("displayName", "fifoTopic", "kmsMasterKeyId"),
        name_property="topicName",
        arn="sns:{region}:{account}:{name}",
        ref="arn:aws:sns:{region}:{account}:{name}",
    ),
    "AWS::SNS::TopicPolicy": _TemplateType(("topics", "policyDocument"), _topic_policy),
    "AWS::SQS::Queue": _TemplateType(
        (*_QUEUE, "kmsMasterKeyId", "sqsManagedSseEnabled"),
        name_property="queueName",
        arn="sqs:{region}:{account}:{name}",
        ref="https://sqs.{region}.amazonaws.com/{account}/{name}",
        holds_data=True,
    ),
    "AWS::SQS::QueuePolicy": _TemplateType(("queues", "policyDocument"), _queue_policy),
    "AWS::SSM::Parameter": _TemplateType(
        ("type", "value", "tier", "dataType", "allowedPattern"), name_property="name", holds_data=True
    ),
}


def _type_of(type_name: str) -> _TemplateType:
    if type_name not in _TYPES:
        raise NotModelledError(f"it makes an {type_name}, which is modelled only as the AWS provider's own type")
    return _TYPES[type_name]


def _identifiers(kind: _TemplateType, maker: PlannedResource, properties: Item, generated_name: str) -> Item:
    """Return a resource's name, its ARN, and what `Ref` gives for it."""
    name = properties.get(kind.name_property) or generated_name
    parts = {"account": maker.account, "region": maker.region, "name": name, "path": properties.get("path") or "/"}
    return {"name": name, "arn": f"arn:aws:{kind.arn.format_map(parts)}", "ref": kind.ref.format_map(parts)}


def _read(plan: Plan, maker: PlannedResource, type_name: str, properties: Item, generated_name: str) -> None:
    """Read one resource that `maker` makes. What can be read of it is judged, even if a property is not modelled."""
    kind = _type_of(type_name)
    if not maker.account:
        raise CannotReadError("the plan does not show which account its provider works in")
    if "{{resolve:" in json.dumps(properties):
        raise NotModelledError("it has a dynamic reference, whose value is not known until it is deployed")
    if kind.read:
        values = properties | _identifiers(kind, maker, properties, generated_name)
        kind.read(plan, replace(maker, values=values, unknown=()))
    if others := properties.keys() - {*kind.properties, kind.name_property, "description", "tags"}:
        raise NotModelledError(f"it sets {min(others)} of an {type_name}, which is not modelled")


def _parameters(stack: PlannedResource, declared: Item) -> Item:
    """Return what `Ref` gives for AWS's own parameters, and for each of the template's that is plain text."""
    given = {name: parameter["Default"] for name, parameter in declared.items() if "Default" in parameter}
    given |= stack["parameters"] or {}
    return {name: value for name, value in given.items() if declared[name]["Type"] in ("String", "Number")} | {
        "AWS::AccountId": stack.account,
        "AWS::Partition": "aws",
        "AWS::Region": stack.region,
        "AWS::StackName": stack["name"],
        "AWS::URLSuffix": "amazonaws.com",
    }


def _template(stack: PlannedResource) -> Item:
    body = stack["templateBody"]
    try:
        template = json_object(body, "template")
    except CannotReadError:
        raise NotModelledError("its template is not JSON in the plan, and it can make anything") from None
    if "Transform" in template:
        raise NotModelledError("its template has a transform, which can make anything")
    return template


def _references(stack: PlannedResource, logical_id: str, declared: Item, names: Mapping[str, object]) -> Item:
    """Return what `Ref` and the attribute `Arn` give for one of a template's resources."""
    kind, properties = _type_of(declared["Type"]), _uncapitalised(declared.get("Properties") or {})
    naming = templates.resolved({key: properties.get(key) for key in (kind.name_property, "path")}, names)
    known = _identifiers(kind, stack, naming, f"{stack['name']}-{logical_id}")
    return ({logical_id: known["ref"]} if kind.name_property else {}) | (
        {f"{logical_id}.Arn": known["arn"]} if kind.arn else {}
    )


def _stack(plan: Plan, stack: PlannedResource) -> None:
    """Judge each resource that can be read, whatever its condition, and then refuse the stack if one cannot."""
    template, refusals = _template(stack), list[CannotReadError]()
    names = _parameters(stack, template.get("Parameters") or {})
    for logical_id, declared in template["Resources"].items():
        try:
            names |= _references(stack, logical_id, declared, names)
        except CannotReadError as error:
            refusals.append(error)
    for logical_id, declared in template["Resources"].items():
        try:
            properties = _uncapitalised(templates.resolved(declared.get("Properties") or {}, names))
            _read(plan, stack, declared["Type"], properties, f"{stack['name']}-{logical_id}")
        except CannotReadError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]


def _cloud_control(plan: Plan, resource: PlannedResource) -> None:
    properties = _uncapitalised(json_object(resource["desiredState"], "desired state"))
    _read(plan, resource, resource["typeName"], properties, resource.name)


def _native(type_name: str, plan: Plan, resource: PlannedResource) -> None:
    properties = {key: resource[key] for key in resource.inputs if key != "tagsAll"}
    _read(plan, resource, type_name, properties, resource[_TYPES[type_name].name_property] or resource.name)


def _native_row(type_name: str, kind: _TemplateType) -> tuple[str, Modelled]:
    _, service, name = type_name.split("::")
    arn = kind.arn.replace("{name}", f"{{{kind.name_property}}}")
    return f"aws-native:{service.lower()}:{name}", Modelled(
        partial(_native, type_name), arn=arn, holds_data=kind.holds_data
    )


_DEPLOYS = Unmodelled("make anything, in every account that it is deployed to", holds_data=True)

SERVICE = Service(
    "CloudFormation",
    {
        # A stack's policy only guards its resources against updates.
        "cloudformation.Stack": Modelled(_stack, holds_data=True, despite=("policyBody", "policyUrl")),
        "cloudformation.StackSet": _DEPLOYS,
        "cloudformation.StackSetInstance": _DEPLOYS,
        "cloudformation.StackInstances": _DEPLOYS,
        "cloudformation.CloudFormationType": Unmodelled("run its own code with a role, whenever a stack uses it"),
        "cloudcontrol.Resource": Modelled(_cloud_control, holds_data=True),
        **dict(_native_row(type_name, kind) for type_name, kind in _TYPES.items()),
    },
    after=("IAM",),
    bears_on_the_network=True,
)
