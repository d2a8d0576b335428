"""Where a lab on AWS keeps Pulumi's state: a bucket and a key in the management account."""

import json
import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from bulkhead.aws_client import Caller
from bulkhead.spec import names
from bulkhead.spec.model import Lab

_BLOCKS = ("BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets")


@dataclass(frozen=True)
class Backend:
    """The bucket that holds a lab's state, and the key that encrypts it."""

    lab: Lab

    @property
    def bucket(self) -> str:
        return names.state_bucket(self.lab.name, str(self.lab.organization.management_account), self.lab.region)

    @property
    def alias(self) -> str:
        return names.state_key(self.lab.name)

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}?{self._query('S3', s3ForcePathStyle='true')}"

    @property
    def secrets_provider(self) -> str:
        return f"awskms://{self.alias}?{self._query('KMS')}&awssdk=v2"

    def _query(self, service: str, **with_endpoint: str) -> str:
        """Return the query of a backend URL. The engine's AWS library predates the standard endpoint variables."""
        endpoint = os.environ.get(f"AWS_ENDPOINT_URL_{service}") or os.environ.get("AWS_ENDPOINT_URL")
        return urlencode(
            {"region": self.lab.region, **({"endpoint": endpoint, **with_endpoint} if endpoint else {})}, safe=":/"
        )

    def flaw(self, caller: Caller) -> str | None:
        """Return why the backend cannot be used yet, or None if it can."""
        if not self._exists(caller):
            return "does not exist"
        encryption = caller.one(
            "s3 get_bucket_encryption", absent="ServerSideEncryptionConfigurationNotFoundError", **self._own
        )
        flaws = {
            "is not versioned": caller.one("s3 get_bucket_versioning", **self._own).get("Status") != "Enabled",
            "is not encrypted with KMS": "aws:kms" not in str(encryption),
            f"has no key {self.alias}": not self._key(caller),
        }
        return next((flaw for flaw, present in flaws.items() if present), None)

    def create(self, caller: Caller) -> None:
        """Create the key and the bucket. Each step can be repeated, so the next run finishes an interrupted one."""
        tags = {**self.lab.tags, "bulkhead:lab": self.lab.name, "bulkhead:owner": "management"}
        if not (key := self._key(caller)):
            key_tags = [{"TagKey": name, "TagValue": value} for name, value in tags.items()]
            made = caller.one("kms create_key", Description=f"{self.lab.name}-state", Tags=key_tags)
            key = made["KeyMetadata"]["Arn"]
            caller.one("kms create_alias", AliasName=self.alias, TargetKeyId=key)
        caller.one("kms enable_key_rotation", KeyId=key)
        if not self._exists(caller):
            place: dict[str, Any] = {"CreateBucketConfiguration": {"LocationConstraint": self.lab.region}}
            caller.one("s3 create_bucket", Bucket=self.bucket, **({} if self.lab.region == "us-east-1" else place))
        arn = f"arn:aws:s3:::{self.bucket}"
        plain_http = {"Effect": "Deny", "Principal": "*", "Action": "s3:*", "Resource": [arn, f"{arn}/*"]}
        only_tls = plain_http | {"Condition": {"Bool": {"aws:SecureTransport": "false"}}}
        keyed = {
            "ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key},
            "BucketKeyEnabled": True,
        }
        settings: dict[str, dict[str, Any]] = {
            "put_public_access_block": {"PublicAccessBlockConfiguration": dict.fromkeys(_BLOCKS, True)},
            "put_bucket_policy": {"Policy": json.dumps({"Version": "2012-10-17", "Statement": [only_tls]})},
            "put_bucket_tagging": {
                "Tagging": {"TagSet": [{"Key": name, "Value": value} for name, value in tags.items()]}
            },
            "put_bucket_encryption": {"ServerSideEncryptionConfiguration": {"Rules": [keyed]}},
            "put_bucket_versioning": {"VersioningConfiguration": {"Status": "Enabled"}},
        }
        for call, arguments in settings.items():
            caller.one(f"s3 {call}", **self._own, **arguments)

    @property
    def _own(self) -> dict[str, Any]:
        """The arguments that name the bucket and its expected owner, as anyone could have taken its name."""
        return {"Bucket": self.bucket, "ExpectedBucketOwner": self.lab.organization.management_account}

    def _exists(self, caller: Caller) -> bool:
        return bool(caller.one("s3 get_bucket_location", absent="NoSuchBucket", **self._own))

    def _key(self, caller: Caller) -> str | None:
        found = caller.one("kms describe_key", absent="NotFoundException", KeyId=self.alias)
        return str(found["KeyMetadata"]["Arn"]) if found else None
