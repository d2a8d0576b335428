"""Log files in a trail's bucket, put there as the CloudTrail service, if the bucket and the key let it."""

import gzip
import secrets
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from moto.cloudtrail.models import cloudtrail_backends
from moto.s3.exceptions import S3ClientError
from moto.s3.models import FakeKey, s3_backends

from bulkhead.isolation.iam.evaluation import Decision
from bulkhead.sandbox.cloud.patching import extra
from bulkhead.sandbox.cloud.permissions.decisions import decide
from bulkhead.sandbox.cloud.permissions.identities import CallerIdentity
from bulkhead.sandbox.cloud.permissions.needs import AccessCheck
from bulkhead.sandbox.cloud.permissions.organization import membership
from bulkhead.sandbox.cloud.permissions.services import kms, s3

Destination = tuple[str, str, str, str | None]
"""The trail's ARN, its bucket, the prefix of its files' names, and its KMS key."""

Delivered = deque[tuple[str, str, str, int]]
"""The bucket, the name, the version and the size of each file, oldest first."""

_MOST_FILES, _MOST_BYTES = 2000, 8_000_000
_CLOUDTRAIL = CallerIdentity("cloudtrail.amazonaws.com")


def destination(trail: Any) -> Destination:
    """Return where a trail delivers its files."""
    member = membership(trail.account_id) if trail.is_org_trail else None
    prefix = "/".join(filter(None, [trail.s3_key_prefix, "AWSLogs", member.organization_id if member else None]))
    return trail.arn, trail.bucket_name, prefix, trail.kms_key_id or None


def put(to: Destination, account: str, region: str, records: Sequence[str], delivered: Delivered) -> None:
    """Deliver records as one log file, or record on the trail why they could not be delivered."""
    trail_arn, bucket_name, prefix, key_id = to
    now = datetime.now(UTC)
    file = f"{account}_CloudTrail_{region}_{now:%Y%m%dT%H%MZ}_{secrets.token_hex(8)}.json.gz"
    name = f"{prefix}/{account}/CloudTrail/{region}/{now:%Y/%m/%d}/{file}"
    bucket = s3.bucket(bucket_name)
    error = _obstacle(trail_arn, bucket, name, key_id)
    _, _, _, home, owner, trail_name = trail_arn.split(":")
    if trail := cloudtrail_backends[owner][home].trails.get(trail_name.removeprefix("trail/")):
        extra(trail.status, "delivery")["error"] = error
    if error:
        return
    content = gzip.compress(f'{{"Records":[{",".join(records)}]}}'.encode(), 5)
    stored = s3_backends[bucket.account_id]["aws"].put_object(
        bucket_name, name, content, encryption=key_id and "aws:kms", kms_key_id=key_id
    )
    stored.set_metadata({"Content-Type": "application/json", "Content-Encoding": "gzip"})
    with suppress(ValueError):  # moto lists every object that it has ever made, which would keep a deleted one alive.
        FakeKey.instances_tracked.remove(stored)
    delivered.append((bucket_name, name, stored.version_id, len(content)))
    _prune(delivered)


def _obstacle(trail_arn: str, bucket: Any, name: str, key_id: str | None) -> str | None:
    """Return the error with which the bucket or the key would refuse a delivery, if any."""
    if not bucket:
        return "NoSuchBucket"
    _, _, _, region, owner, _ = trail_arn.split(":")
    keys = {"aws:sourcearn": trail_arn, "aws:sourceaccount": owner, "s3:x-amz-acl": "bucket-owner-full-control"}
    needs = [AccessCheck("s3:PutObject", s3.resource(bucket, name, _CLOUDTRAIL.arn))]
    if key := key_id and kms.key(owner, region, key_id):
        needs.append(AccessCheck("kms:GenerateDataKey", key, {"kms:encryptioncontext:aws:cloudtrail:arn": trail_arn}))
    allowed = all(decide(_CLOUDTRAIL, need, keys).decision is Decision.ALLOWED for need in needs)
    return None if allowed else "AccessDenied"


def _prune(delivered: Delivered) -> None:
    """Delete the oldest log files until the rest are within the sandbox's limits."""
    size = sum(file[-1] for file in delivered)
    while len(delivered) > _MOST_FILES or size > _MOST_BYTES:
        bucket_name, name, version, its_size = delivered.popleft()
        size -= its_size
        if (bucket := s3.bucket(bucket_name)) and name in bucket.keys:
            with suppress(S3ClientError):  # It is under an object lock.
                s3_backends[bucket.account_id]["aws"].delete_object(bucket_name, name, version)
