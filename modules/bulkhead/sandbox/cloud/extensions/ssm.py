"""Systems Manager: GetResourcePolicies. No call here can give a parameter a policy, so there are none."""

import json
from typing import Any

from moto.ssm.responses import SimpleSystemManagerResponse

from bulkhead.sandbox.cloud.patching import missing


@missing(SimpleSystemManagerResponse)
def get_resource_policies(call: Any) -> str:
    return json.dumps({"Policies": []})
