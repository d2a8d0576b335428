"""Systems Manager: GetResourcePolicies. DescribeParameters lists the account's own parameters, and not AWS's."""

import json
from typing import Any

from moto.ssm.models import SimpleSystemManagerBackend
from moto.ssm.responses import SimpleSystemManagerResponse

from bulkhead.sandbox.cloud.patching import Method, around, missing


@missing(SimpleSystemManagerResponse)
def get_resource_policies(call: Any) -> str:
    """Return no policies, because no call here can give a parameter one."""
    return json.dumps({"Policies": []})


@around(SimpleSystemManagerBackend)
def describe_parameters(original: Method, backend: Any, *args: Any, **kwargs: Any) -> list[Any]:
    return [parameter for parameter in original(backend, *args, **kwargs) if not parameter.name.startswith("/aws/")]
