import json

import pytest

from support.planner import A, B, policy, root


def trusting(principal):
    return json.loads(policy({"AWS": principal}, "sts:AssumeRole", None))


def role(principal):
    return {"Type": "AWS::IAM::Role", "Properties": {"AssumeRolePolicyDocument": trusting(principal)}}


def add_stack(plan, parameters=None, **resources):
    template = {"Parameters": {"Partner": {"Type": "String", "Default": B}}, "Resources": resources}
    plan.add("cloudformation.Stack", templateBody=json.dumps(template), parameters=parameters)


@pytest.mark.parametrize(("who", "rules"), [(A, {"tenant-access"}), (B, set())])
@pytest.mark.parametrize("form", ["stack", "cloud control", "aws-native"])
def test_a_role_is_judged_in_each_form(plan, form, who, rules):
    if form == "stack":
        add_stack(plan, Reader=role(who))
    elif form == "cloud control":
        plan.add("cloudcontrol.Resource", typeName="AWS::IAM::Role", desiredState=json.dumps(role(who)["Properties"]))
    else:
        plan.add("aws-native:iam:Role", assumeRolePolicyDocument=trusting(who))
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("principal", "parameters", "rules"),
    [
        ({"Ref": "AWS::AccountId"}, None, set()),
        ({"Ref": "Partner"}, None, set()),
        ({"Ref": "Partner"}, {"Partner": A}, {"tenant-access"}),
        ({"Fn::Sub": "arn:${AWS::Partition}:iam::${Partner}:root"}, {"Partner": A}, {"tenant-access"}),
        ({"Fn::Join": [":", ["arn:aws:iam:", A, "root"]]}, None, {"tenant-access"}),
        ({"Fn::ImportValue": "partner"}, None, {"unmodelled"}),
        ({"Ref": "Missing"}, None, {"unmodelled"}),
        ("{{resolve:ssm:partner}}", None, {"unmodelled"}),
    ],
)
def test_a_templates_functions_are_worked_out_or_refused(plan, principal, parameters, rules):
    add_stack(plan, parameters, Reader=role(principal))
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("kind", "action", "field"),
    [("S3::Bucket", "s3:ListBucket", "Bucket"), ("SQS::Queue", "sqs:*", "Queues"), ("SNS::Topic", "sns:*", "Topics")],
)
@pytest.mark.parametrize(("who", "rules"), [(A, {"tenant-access"}), (B, set())])
def test_a_policy_for_another_of_the_templates_resources_is_judged(plan, kind, action, field, who, rules):
    document = json.loads(policy(root(who), action, {"Fn::GetAtt": ["Store", "Arn"]}))
    properties = {field: {"Ref": "Store"} if field == "Bucket" else [{"Ref": "Store"}], "PolicyDocument": document}
    add_stack(plan, Policy={"Type": f"AWS::{kind}Policy", "Properties": properties}, Store={"Type": f"AWS::{kind}"})
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("kind", "properties", "rules"),
    [
        ("Lambda::Url", {"TargetFunctionArn": "job", "AuthType": "NONE"}, {"internet-exposure"}),
        ("Lambda::Url", {"TargetFunctionArn": "job", "AuthType": "AWS_IAM"}, set()),
        ("Lambda::Permission", {"FunctionName": "job", "Action": "lambda:*", "Principal": A}, {"tenant-access"}),
        ("Lambda::Permission", {"FunctionName": "job", "Action": "lambda:*", "Principal": B}, set()),
        ("S3::Bucket", {"AccessControl": "PublicRead"}, {"unmodelled"}),
        ("EC2::VPCPeeringConnection", {}, {"unmodelled"}),
    ],
)
def test_only_reviewed_types_and_properties_pass(plan, kind, properties, rules):
    add_stack(plan, Thing={"Type": f"AWS::{kind}", "Properties": properties})
    assert plan.rules() == rules


def test_what_can_be_read_of_a_stack_is_judged_beside_what_cannot(plan):
    add_stack(plan, Hook={"Type": "Custom::Hook"}, Reader=role(A))
    assert plan.rules() == {"unmodelled", "tenant-access"}


@pytest.mark.parametrize(
    "inputs",
    [
        {"templateUrl": "https://example.com/template.json"},
        {"templateBody": "Resources: {}"},
        {"templateBody": '{"Transform": "AWS::Serverless-2016-10-31", "Resources": {}}'},
    ],
)
def test_a_template_that_cannot_be_read_is_unmodelled(plan, inputs):
    plan.add("cloudformation.Stack", **inputs)
    assert plan.rules() == {"unmodelled"}
