"""Amazon CloudWatch Logs."""

from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.types import Harmless, Service

SERVICE = Service(
    "CloudWatch Logs",
    {
        "cloudwatch.LogGroup": Harmless(
            "A log group has no policy of its own.",
            holds_data=True,
            arn="logs:{region}:{account}:log-group:{name}",
            import_id=by_listing("logs describe_log_groups", "logGroups", "logGroupName", {"logGroupName": "name"}),
            is_encrypted=lambda resource: resource["kmsKeyId"],
        ),
    },
)
