"""The calls that read something which moto can neither make nor list. As there is none of it, the answer is empty."""

from typing import Any

from moto.cloudtrail.responses import CloudTrailResponse
from moto.core.responses import ActionResult
from moto.efs import urls as efs_urls
from moto.efs.responses import EFSResponse
from moto.fsx.responses import FSxResponse
from moto.glacier import urls as glacier_urls
from moto.glacier.responses import GlacierResponse
from moto.logs.responses import LogsResponse
from moto.s3control import urls as s3control_urls
from moto.s3control.responses import S3ControlResponse
from moto.s3tables import urls as s3tables_urls
from moto.s3tables.responses import S3TablesResponse

from bulkhead.sandbox.cloud.patching import missing

efs_urls.url_paths["/2015-02-01/file-systems/replication-configurations"] = EFSResponse.dispatch
glacier_urls.url_paths["/<account>/vaults/<vault>/access-policy"] = GlacierResponse.dispatch
glacier_urls.url_paths["/<account>/vaults/<vault>/lock-policy"] = GlacierResponse.dispatch
s3control_urls.url_paths["/v20180820/accesspointforobjectlambda"] = S3ControlResponse.dispatch
s3tables_urls.url_paths["/table-bucket-replication"] = S3TablesResponse.dispatch
s3tables_urls.url_paths["/buckets/<path:bucket>/policy"] = S3TablesResponse.dispatch
s3tables_urls.url_paths["/tables/<path:table>/policy"] = S3TablesResponse.dispatch


def _add_empty_answer(owner: Any, name: str) -> None:
    def answer(call: Any) -> Any:
        return ActionResult({})

    answer.__name__ = name
    missing(owner)(answer)


_add_empty_answer(CloudTrailResponse, "list_dashboards")
_add_empty_answer(CloudTrailResponse, "list_event_data_stores")
_add_empty_answer(EFSResponse, "describe_replication_configurations")
_add_empty_answer(FSxResponse, "describe_data_repository_associations")
_add_empty_answer(GlacierResponse, "get_vault_access_policy")
_add_empty_answer(GlacierResponse, "get_vault_lock")
_add_empty_answer(LogsResponse, "describe_account_policies")
_add_empty_answer(S3ControlResponse, "list_access_points_for_object_lambda")
_add_empty_answer(S3TablesResponse, "get_table_bucket_policy")
_add_empty_answer(S3TablesResponse, "get_table_bucket_replication")
_add_empty_answer(S3TablesResponse, "get_table_policy")
