"""Redshift: data shares, endpoint authorisations and policies. The sandbox cannot make any, so it finds none."""

from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.redshift.responses import RedshiftResponse

from bulkhead.sandbox.cloud.patching import missing


@missing(RedshiftResponse)
def describe_data_shares(call: Any) -> Any:
    return ActionResult({"DataShares": []})


@missing(RedshiftResponse)
def describe_endpoint_authorization(call: Any) -> Any:
    return ActionResult({"EndpointAuthorizationList": []})


@missing(RedshiftResponse)
def get_resource_policy(call: Any) -> Any:
    raise ServiceException("ResourceNotFoundFault", "The resource has no policy")
