"""S3 Tables: a listed table has its ARN."""

import json
from typing import Any

from moto.s3tables.responses import S3TablesResponse

from bulkhead.sandbox.cloud.patching import Method, around


@around(S3TablesResponse)
def list_tables(original: Method, call: Any) -> Any:
    status, headers, text = original(call)
    body, bucket = json.loads(text), call._get_param("tableBucketARN")
    for table in body["tables"]:
        table["tableARN"] = call.s3tables_backend.get_table(bucket, table["namespace"][0], table["name"]).arn
    return status, headers, json.dumps(body)
