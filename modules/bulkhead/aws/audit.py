"""One trail for every account, delivered to an archive in the audit account."""

from dataclasses import replace

import pulumi
import pulumi_aws as aws
from pulumi import Input

from bulkhead.aws import policy
from bulkhead.aws.bucket import Bucket, bucket_arn
from bulkhead.aws.component import Component, Scope
from bulkhead.aws.key import Key
from bulkhead.aws.policy import allow, deny


class AuditTrail(Component, token="bulkhead:aws:AuditTrail"):
    """The organisation's trail and its archive.

    The archive is built with this component's provider, and the trail with `management`.
    """

    def __init__(
        self,
        name: str,
        scope: Scope,
        *,
        organization_id: Input[str],
        management_account_id: Input[str],
        management: aws.Provider,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        trail_name = f"{scope.lab}-{name}"
        trail_arn = replace(scope, account_id=management_account_id).arn("cloudtrail", f"trail/{trail_name}")
        cloudtrail = policy.service("cloudtrail")
        this_trail = {"StringEquals": {"aws:SourceArn": trail_arn}}

        # CloudTrail needs Decrypt as well when the bucket uses a bucket key.
        deliver = "kms:GenerateDataKey* kms:Decrypt kms:DescribeKey"
        key = Key(name, scope, statements=[allow("Trail", deliver, who=cloudtrail, when=this_trail)], opts=self.child())

        # CloudTrail checks the management account's own prefix too, though it writes under the organisation's.
        prefixes = [
            bucket_arn(scope, name, "/AWSLogs/", owner, "/*") for owner in (organization_id, management_account_id)
        ]
        archive = Bucket(
            name,
            scope,
            key_arn=key.arn,
            statements=[
                allow("TrailChecks", "s3:GetBucketAcl", bucket_arn(scope, name), who=cloudtrail, when=this_trail),
                allow(
                    "TrailWrites",
                    "s3:PutObject",
                    prefixes,
                    who=cloudtrail,
                    when={"StringEquals": {"aws:SourceArn": trail_arn, "s3:x-amz-acl": "bucket-owner-full-control"}},
                ),
                deny(
                    "NoOtherAccount",
                    "s3:*",
                    [bucket_arn(scope, name), bucket_arn(scope, name, "/*")],
                    who="*",
                    when={
                        "StringNotEquals": {"aws:PrincipalAccount": [scope.account_id, management_account_id]},
                        "BoolIfExists": {"aws:PrincipalIsAWSService": "false"},
                    },
                ),
            ],
            opts=self.child(),
        )
        trail = aws.cloudtrail.Trail(
            name,
            name=trail_name,
            s3_bucket_name=archive.bucket_name,
            kms_key_id=key.arn,
            is_organization_trail=True,
            is_multi_region_trail=True,
            include_global_service_events=True,
            enable_log_file_validation=True,
            opts=self.child(provider=management),
        )
        self.bucket_name = archive.bucket_name
        self.trail_arn = trail.arn
        self.register_outputs({"bucket_name": self.bucket_name, "trail_arn": self.trail_arn})
