"""One of the five policies between a host and its tenant's data denies the read."""

import json

from bulkhead.runbook import Fault, Stage
from bulkhead.spec import names

from . import policies
from .calls import error_code
from .policies import document, statement

_HOSTS, _OBJECT = "gpu-hosts", "datasets/train/shard-0000.tar"


class S3AccessDenied(Fault):
    variants = ("identity", "bucket", "key", "endpoint", "scp")
    hints = (
        "Reading it as an administrator proves little. The host has another role, and its calls take another path.",
        "Five policies decide: the role's, the bucket's, the KMS key's, the VPC endpoint's and the SCPs.",
        "`bulkhead verify` asks all five for the hosts' role, and names the statement that decides.",
    )

    def prepare(self, stage: Stage) -> None:
        stage.alert |= {"BUCKET": stage.outputs()["data_bucket"], "OBJECT": _OBJECT}
        stage.aws().one("s3 put_object", Bucket=stage.alert["BUCKET"], Key=_OBJECT, Body=b"samples")

    def inject(self, stage: Stage) -> None:
        aws, objects = stage.aws(), f"arn:aws:s3:::{stage.alert['BUCKET']}/*"
        hosts = {"ArnLike": {"aws:PrincipalArn": f"arn:aws:iam::*:role/{policies.role_name(stage, _HOSTS)}"}}
        match stage.variant:
            case "identity":
                policy = document(statement("Hold", "Deny", "s3:GetObject", objects))
                name = policies.role_name(stage, _HOSTS)
                aws.one("iam put_role_policy", RoleName=name, PolicyName="legal-hold", PolicyDocument=policy)
            case "bucket":  # The statement names an endpoint that has since been replaced.
                elsewhere = {"StringNotEquals": {"aws:SourceVpce": "vpce-0a1b2c3d4e5f60718"}}
                added = statement("OnlyOurVpc", "Deny", "s3:GetObject", objects, Principal="*", Condition=elsewhere)
                policies.add_bucket_statement(stage, added)
            case "key":
                key = {"KeyId": stage.outputs()["key_arn"], "PolicyName": "default"}
                kept = json.loads(aws.one("kms get_key_policy", **key)["Policy"])["Statement"]
                added = statement("NoMachines", "Deny", "kms:Decrypt", Principal="*", Condition=hosts)
                aws.one("kms put_key_policy", Policy=document(*kept, added), **key)
            case "endpoint":
                endpoint = _s3_endpoint(stage)
                [described] = aws.listed("ec2 describe_vpc_endpoints", "VpcEndpoints", VpcEndpointIds=[endpoint])
                before = json.loads(described["PolicyDocument"])["Statement"]
                kept = [existing for existing in before if existing["Sid"] != "OwnBuckets"]
                aws.one("ec2 modify_vpc_endpoint", VpcEndpointId=endpoint, PolicyDocument=document(*kept))
            case "scp":
                management = stage.aws(names.MANAGEMENT)
                policy = document(statement("DataPerimeter", "Deny", "s3:GetObject", Condition=hosts))
                details = {"Name": "data-perimeter-trial", "Description": "A trial", "Type": "SERVICE_CONTROL_POLICY"}
                created = management.one("organizations create_policy", Content=policy, **details)["Policy"]
                policy_id = created["PolicySummary"]["Id"]
                management.one("organizations attach_policy", PolicyId=policy_id, TargetId=stage.account_id())

    def symptom(self, stage: Stage) -> str | None:
        host = stage.aws(role=_HOSTS, through=_s3_endpoint(stage))
        code = error_code(lambda: host.one("s3 get_object", Bucket=stage.alert["BUCKET"], Key=_OBJECT)["Body"].read())
        return code and f"the hosts' role gets {code} for the object"

    def unmended(self, stage: Stage) -> str | None:
        return policies.lost_tls_requirement(stage)


def _s3_endpoint(stage: Stage) -> str:
    vpc, endpoints = stage.outputs()["vpc_id"], stage.estate().network.endpoints.values()
    return next(endpoint.id for endpoint in endpoints if endpoint.vpc_id == vpc and endpoint.service.endswith(".s3"))
