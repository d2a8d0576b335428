"""What a program gets under mocks for values that are unknown, secret, or looked up. One run serves most tests."""

import json
from datetime import date

import pytest

from bulkhead.deploy import plan
from bulkhead.deploy.mocks.job import MockJob
from bulkhead.estate import planned
from bulkhead.estate.parse import parse
from bulkhead.isolation.verify import verify
from bulkhead.services.base.planned import UNKNOWN
from support.planner import OUTSIDER, A, B, ownership

PROGRAM = f"""
import base64, json
import pulumi, pulumi_aws as aws
from pulumi import Output

def provider(name, account, **more):
    roles = [{{"role_arn": Output.concat("arn:aws:iam::", account, ":role/admin")}}]
    return pulumi.ResourceOptions(provider=aws.Provider(name, region="eu-west-1", assume_roles=roles, **more))

def probe(name, **inputs):
    pulumi.CustomResource("test:index:Probe", name, inputs)

def role(name, who, opts=None, **more):
    statement = {{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {{"AWS": who}}, **more}}
    aws.iam.Role(name, name=name, assume_role_policy=Output.json_dumps({{"Statement": [statement]}}), opts=opts)

if pulumi.get_stack() == "first":
    aws.ebs.Volume("of-a", availability_zone="eu-west-1a", opts=provider("a", "{A}"))
    pulumi.export("account", "{A}")
    pulumi.export("password", Output.secret("hunter2"))
else:
    first, absent = pulumi.StackReference("acme/test/first"), pulumi.StackReference("acme/other/first")
    probe("stacks", known=first.get_output("account"), secret=first.get_output("password"),
          absent=absent.require_output("accounts")["a"], never=first.get_output("never"))

    made = aws.ec2.Eip("address")
    text, ids = made.carrier_ip, aws.ec2.get_subnets_output().ids
    probe("flows", concat=Output.concat("x-", text), dumped=Output.json_dumps([text]), member=ids[2], whole=ids,
          split=text.apply(lambda ip: ip.split(".")[3].upper()), parsed=text.apply(lambda ip: int(ip) + 1),
          encoded=text.apply(lambda ip: base64.b64encode(f"{{ip}}".encode()).decode()),
          chosen=text.apply(lambda ip: "open" if ip == "1.1.1.1" else "closed"), left_out=made.domain,
          dropped=aws.ssm.get_parameter_output(name="mode").value.apply(lambda mode: "on" if mode == "a" else None),
          field=json.loads(aws.secretsmanager.get_secret_version(secret_id="db").secret_string)["password"])
    ids.apply(lambda found: [probe(f"looped-{{index}}", subnet=member) for index, member in enumerate(found)])
    text.apply(lambda ip: probe(f"lost-{{int(ip)}}"))
    group = aws.ec2.SecurityGroup.get("theirs", "sg-1")
    probe("looked-up", group=group.id, vpc=group.vpc_id, bucket=aws.s3.Bucket.get("old", "old-logs").arn)

    in_a = pulumi.InvokeOptions(provider=provider("lookups", "{A}", default_tags={{"tags": {{"team": "a"}}}}).provider)
    document = aws.iam.get_policy_document_output(statements=[{{"actions": ["s3:*"], "resources": [text]}}])
    probe("data", caller=aws.get_caller_identity(opts=in_a).account_id, default=aws.get_caller_identity().account_id,
          region=aws.get_region_output(opts=in_a).region, partition=aws.get_partition().partition,
          tags=aws.get_default_tags(opts=in_a).tags, zones=aws.get_availability_zones(opts=in_a).names[:2],
          account=aws.get_arn(arn="arn:aws:sqs:us-east-1:{A}:jobs").account,
          service=aws.get_service_principal(service_name="logs").name,
          balancers=aws.elb.get_service_account().arn, managed=aws.iam.get_policy(name="ReadOnlyAccess").arn,
          policy=document.minified_json)

    role("secret-own", Output.secret("{B}"), Condition={{"StringEquals": {{"sts:ExternalId": "hunter2"}}}})
    role("secret-tenant", Output.secret("arn:aws:iam::{A}:root"), Sid="hunter2")
    role("secret-outsider", Output.secret("arn:aws:iam::{OUTSIDER}:user/hunter2"))
    role("unknown-account", Output.concat("arn:aws:iam::", text, ":root"))
    role("unknown-tail", Output.concat("arn:aws:iam::{B}:role/", text))
    role("unknown-provider", "{A}", provider("unknown", text))
    role("other-profile", "{A}", pulumi.ResourceOptions(provider=aws.Provider("profile", profile="theirs")))
    aws.ebs.Volume("tagged", availability_zone="a",
                   opts=provider("tags", "{B}", default_tags={{"tags": {{"key": Output.secret("hunter2")}}}}))

    code = pulumi.AssetArchive({{".": pulumi.FileArchive(__file__)}})
    layer = aws.lambda_.LayerVersion("layer", layer_name="layer", code=code)
    typed = aws.iam.Policy("typed", policy={{"Version": "2012-10-17", "Statement": []}})
    probe("forms", code=layer.code, policy=typed.policy, resource=typed)

    native = pulumi.ProviderResource("aws-native", "native", {{"assumeRole": {{"roleArn": "arn:aws:iam::{A}:role/x"}}}})
    pulumi.CustomResource("aws-native:test:Thing", "native", {{}}, pulumi.ResourceOptions(provider=native))
    remote = pulumi.ComponentResource("awsx:ec2:Vpc", "remote", {{"subnets": None}}, provider("r", "{A}"), remote=True)
    probe("of-remote", subnet=remote.subnets[0])
"""


def run(folder, program, stacks=("only",)):
    (entry := folder / "__main__.py").write_text(program)
    return plan.run_confined(MockJob(str(entry), stacks, B, "us-east-1", "test"), folder, [], {})


@pytest.fixture(scope="module")
def declared(tmp_path_factory):
    found = run(tmp_path_factory.mktemp("program"), PROGRAM, ["first", "second"]).resources
    return {resource.name: resource for resource in found}


@pytest.fixture(scope="module")
def report(declared):
    return verify(parse(planned.responses(list(declared.values()))), ownership(), date.today())


def test_an_unknown_output_reaches_each_input_that_is_made_from_it(declared):
    flows = declared["flows"]
    whole = ("member", "whole", "split", "parsed", "encoded", "chosen", "left_out", "dropped", "field")
    assert flows.inputs == {"concat": f"x-{UNKNOWN}", "dumped": f'["{UNKNOWN}"]'} | dict.fromkeys(whole, UNKNOWN)
    assert set(flows.unknown) == set(flows.inputs)


def test_what_an_apply_declares_is_planned_and_an_apply_that_cannot_run_is_a_finding(declared, report):
    assert declared["looped-0"].inputs == {"subnet": UNKNOWN}
    [lost] = (finding for finding in report.findings if finding.subject.startswith("apply/"))
    assert (lost.rule, "__main__.py:" in lost.subject) == ("undecided", True)


def test_a_reference_gives_the_outputs_of_a_stack_in_the_plan_and_unknown_ones_of_any_other(declared):
    inputs = dict(declared["stacks"].inputs)
    assert inputs.pop("secret").startswith("[secret ")
    assert inputs == {"known": A, "absent": UNKNOWN}


def test_nothing_is_made_up_of_a_resource_that_is_only_looked_up(declared):
    assert declared["looked-up"].inputs == {"group": "sg-1", "vpc": UNKNOWN, "bucket": "arn:aws:s3:::old-logs"}


def test_an_archive_has_no_path_of_this_machine_and_each_output_has_the_form_that_the_provider_gives(declared):
    forms = declared["forms"].inputs
    assert (forms["code"], forms["resource"]) == ({"assets": {".": {"path": "__main__.py"}}}, declared["typed"].id)
    assert json.loads(forms["policy"]) == {"Version": "2012-10-17", "Statement": []}


def test_data_sources_that_need_no_cloud_are_answered(declared):
    statement = {"Effect": "Allow", "Action": "s3:*", "Resource": UNKNOWN}
    assert declared["data"].inputs == {
        "caller": A,
        "default": B,
        "region": "eu-west-1",
        "partition": "aws",
        "tags": {"team": "a"},
        "zones": ["eu-west-1a", "eu-west-1b"],
        "account": A,
        "service": "logs.amazonaws.com",
        "balancers": "arn:aws:iam::127311923021:root",
        "managed": "arn:aws:iam::aws:policy/ReadOnlyAccess",
        "policy": json.dumps({"Version": "2012-10-17", "Statement": [statement]}, separators=(",", ":")),
    }


@pytest.mark.parametrize(
    ("role", "verdicts"),
    [
        ("secret-own", set()),
        ("secret-tenant", {"violated"}),
        ("secret-outsider", {"violated"}),
        ("unknown-tail", set()),
        ("unknown-account", {"unknown"}),
        ("unknown-provider", {"unknown"}),
        ("other-profile", {"unknown"}),
    ],
)
def test_a_role_is_judged_as_far_as_its_trust_is_known(report, role, verdicts):
    about = (finding for finding in report.findings if role in finding.subject)
    assert {"unknown" if finding.unknown else "violated" for finding in about} == verdicts


def test_no_secret_leaves_the_process_that_ran_the_program(declared):
    assert "hunter2" not in repr(declared)
    assert OUTSIDER not in repr(declared)


def test_other_providers_resources_are_in_their_own_accounts(declared):
    assert [declared[name].account for name in ("native", "remote", "flows")] == [A, A, ""]
    assert declared["of-remote"].inputs == {"subnet": UNKNOWN}


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("pulumi.Output.secret('hunter2').apply(int)", "ValueError in an apply of a secret value$"),
        ("pulumi.runtime.register_resource_transform(print)", "only Pulumi's engine can run"),
    ],
)
def test_a_program_that_cannot_run_is_told_why(tmp_path, program, message):
    with pytest.raises(plan.ProgramError, match=message):
        run(tmp_path, f"import pulumi\n{program}")
