"""S3 Tables: a listed table has its ARN, and the service is in every region and not only in its first three."""

import json
from typing import Any

import botocore.session
from moto.s3tables.models import s3tables_backends
from moto.s3tables.responses import S3TablesResponse

from bulkhead.sandbox.cloud.patching import Method, around

s3tables_backends._additional_regions = botocore.session.get_session().get_available_regions("ec2")


@around(S3TablesResponse)
def list_tables(original: Method, call: Any) -> Any:
    status, headers, text = original(call)
    body, bucket = json.loads(text), call._get_param("tableBucketARN")
    for table in body["tables"]:
        table["tableARN"] = call.s3tables_backend.get_table(bucket, table["namespace"][0], table["name"]).arn
    return status, headers, json.dumps(body)
