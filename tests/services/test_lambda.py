import io
import json
import zipfile

import pytest

from bulkhead.services import lambda_
from bulkhead.services.base.facts import Entrance, Transfer
from support.planner import OUTSIDER, REGION, A, B, policy

EVENTS = "events.amazonaws.com"


def queue(account):
    return f"arn:aws:sqs:{REGION}:{account}:failed"


@pytest.mark.parametrize(
    ("grant", "rules"),
    [
        ({"principal": B}, set()),
        ({"principal": A}, {"tenant-access"}),
        ({"principal": f"arn:aws:iam::{A}:role/job", "qualifier": "live"}, {"tenant-access"}),
        ({"principal": OUTSIDER}, {"outside-access"}),
        ({"principal": "*"}, {"tenant-access", "outside-access"}),
        ({"principal": EVENTS, "sourceArn": f"arn:aws:events:{REGION}:{B}:rule/nightly"}, set()),
        ({"principal": EVENTS, "sourceArn": f"arn:aws:events:{REGION}:{A}:rule/nightly"}, {"confused-deputy"}),
        ({"principal": "apigateway.amazonaws.com", "sourceArn": f"arn:aws:execute-api:{REGION}:{B}:api/*/*"}, set()),
        ({"principal": "s3.amazonaws.com", "sourceAccount": B}, set()),
        ({"principal": EVENTS}, {"confused-deputy"}),
    ],
)
def test_a_permission_is_judged(plan, grant, rules):
    plan.add("lambda.Permission", function=plan.add("lambda.Function").id, action="lambda:InvokeFunction", **grant)
    assert plan.rules() == rules


@pytest.mark.parametrize(("account", "rules"), [(B, set()), (A, {"confused-deputy"})])
def test_a_permission_for_a_bucket_is_its_owners(plan, account, rules):
    source = {"principal": "s3.amazonaws.com", "sourceArn": plan.add("s3.Bucket", account=account, bucket="in")["arn"]}
    plan.add("lambda.Permission", function="resize", action="lambda:InvokeFunction", **source)
    assert plan.rules() == rules


@pytest.mark.parametrize("function", ["job", f"{B}:function:job", f"arn:aws:lambda:{REGION}:{B}:function:job"])
@pytest.mark.parametrize(
    ("kind", "subjects"), [("NONE", ["b URL of function job (its authorization type is NONE)"]), ("AWS_IAM", [])]
)
def test_a_url_with_no_authorization_is_open(plan, function, kind, subjects):
    plan.add("lambda.FunctionUrl", functionName=function, authorizationType=kind)
    assert [finding.subject for finding in plan.verify().findings] == subjects


@pytest.mark.parametrize("output", ["layerName", "layerArn", "arn"])
@pytest.mark.parametrize(("who", "rules"), [(A, {"tenant-access"}), (B, set())])
def test_a_layers_permission_is_judged(plan, output, who, rules):
    layer = plan.add("lambda.LayerVersion", layerName="lib")
    grant = {"action": "lambda:GetLayerVersion", "principal": who, "statementId": "share"}
    plan.add("lambda.LayerVersionPermission", layerName=layer[output], versionNumber=1, **grant)
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("lambda.Function", lambda to: {"deadLetterConfig": {"targetArn": to}}),
        ("lambda.FunctionEventInvokeConfig", lambda to: {"destinationConfig": {"onSuccess": {"destination": to}}}),
        ("lambda.EventSourceMapping", lambda to: {"destinationConfig": {"onFailure": {"destinationArn": to}}}),
    ],
)
@pytest.mark.parametrize(("account", "rules"), [(A, {"data-transfer"}), (B, set())])
def test_events_may_not_go_to_another_tenant(plan, kind, inputs, account, rules):
    plan.add(kind, **inputs(queue(account)), **{"name" if kind == "lambda.Function" else "functionName": "job"})
    assert plan.rules() == rules


def test_a_function_in_a_public_subnet_is_a_host_with_no_public_address(plan):
    vpc, _, public = plan.network()
    anyone = {"protocol": "tcp", "fromPort": 443, "toPort": 443, "cidrBlocks": ["0.0.0.0/0"]}
    group = plan.add("ec2.SecurityGroup", vpcId=vpc.id, ingress=[anyone])
    plan.add("lambda.Function", name="job", vpcConfig={"subnetIds": [public.id], "securityGroupIds": [group.id]})
    assert [(host.name, host.groups) for host in plan.estate().network.interfaces] == [("job", (group.id,))]
    assert "internet-exposure" not in plan.rules()


def test_the_plan_and_the_cloud_agree(plan, cloud):
    client, code = cloud.client("lambda"), io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("job.py", "")
    trust = policy({"Service": "lambda.amazonaws.com"}, "sts:AssumeRole", None)
    role = cloud.client("iam").create_role(RoleName="job", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    client.create_function(FunctionName="job", Role=role, Runtime="python3.11", Code={"ZipFile": code.getvalue()})
    client.publish_version(FunctionName="job")
    client.create_alias(FunctionName="job", Name="live", FunctionVersion="1")
    client.create_function(FunctionName="plain", Role=role, Runtime="python3.11", Code={"ZipFile": code.getvalue()})
    client.add_permission(FunctionName="job", StatementId="a", Action="lambda:InvokeFunction", Principal=A)
    client.create_function_url_config(FunctionName="job", AuthType="NONE")
    client.put_function_event_invoke_config(
        FunctionName="job", DestinationConfig={"OnFailure": {"Destination": queue(A)}}
    )
    client.publish_layer_version(LayerName="lib", Content={"ZipFile": code.getvalue()})
    client.add_layer_version_permission(
        LayerName="lib", VersionNumber=1, StatementId="a", Action="lambda:GetLayerVersion", Principal=A
    )
    plan.add("lambda.Function", name="job")
    plan.add("lambda.Function", "plain", name="plain")
    plan.add("lambda.Permission", function="job", action="lambda:InvokeFunction", principal=A)
    plan.add("lambda.FunctionUrl", functionName="job", authorizationType="NONE")
    to_a = {"onFailure": {"destination": queue(A)}}
    plan.add("lambda.FunctionEventInvokeConfig", functionName="job", destinationConfig=to_a)
    plan.add("lambda.LayerVersion", layerName="lib")
    plan.add("lambda.LayerVersionPermission", layerName="lib", versionNumber=1, action="lambda:Get*", principal=A)
    planned, deployed = plan.estate(), cloud.read(lambda_.SERVICE)
    for estate in (planned, deployed):
        resources = (estate.access.resources[arn] for arn in planned.access.resources)
        names_a = {found.name: [A in json.dumps(own.document) for own in found.policies] for found in resources}
        assert names_a == {"job": [True], "plain": [], "lib:1": [True]}
        assert [fact.what for _, fact in estate.stated(Entrance)][:1] == ["URL of function job"]
        assert [fact.destination for _, fact in estate.stated(Transfer)][:1] == [queue(A)]
    # moto answers for each version and alias with the function's own settings, which shows that they are asked for.
    assert {"job:1", "job:live"} <= {found.name for found in deployed.access.resources.values()}
