"""Organizations: the organisation's resource policy, which is kept and returned but gives nobody access."""

import json
from typing import Any

from moto.core.exceptions import JsonRESTError
from moto.organizations.responses import OrganizationsResponse

from bulkhead.sandbox.cloud.patching import extra, missing

_POLICY_ID = "rp-sandbox1"


def _stored(call: Any) -> dict[str, str]:
    call.organizations_backend.describe_organization()  # This fails in an account that has no organisation.
    return extra(call.organizations_backend.org or call.organizations_backend, "resource_policy")


@missing(OrganizationsResponse)
def put_resource_policy(call: Any) -> str:
    _stored(call)["Content"] = call._get_param("Content")
    return _described(call)


@missing(OrganizationsResponse)
def describe_resource_policy(call: Any) -> str:
    return _described(call)


@missing(OrganizationsResponse)
def delete_resource_policy(call: Any) -> str:
    _described(call)
    _stored(call).clear()
    return "{}"


def _described(call: Any) -> str:
    if not (stored := _stored(call)):
        raise JsonRESTError("ResourcePolicyNotFoundException", "The organization has no resource-based policy.")
    organization = call.organizations_backend.org
    arn = f"arn:aws:organizations::{organization.master_account_id}:resourcepolicy/{organization.id}/{_POLICY_ID}"
    return json.dumps({"ResourcePolicy": {"ResourcePolicySummary": {"Id": _POLICY_ID, "Arn": arn}, **stored}})
