"""Canonical's public parameters for Ubuntu, and the images that they name."""

import hashlib
import re
from typing import Any

from moto.core.utils import unix_time
from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami
from moto.ssm.models import Parameter, ParameterDict

from bulkhead.sandbox.cloud.patching import Method, around

_CANONICAL = "099720109477"
_UBUNTU = re.compile(r"/aws/service/canonical/ubuntu/server/([\d.]+)/stable/current/(amd64|arm64)/hvm/ebs-gp\d/ami-id")


@around(ParameterDict)
def _check_loading_status(original: Method, parameters: Any, key: str) -> None:
    original(parameters, key)
    match = _UBUNTU.fullmatch(str(key))
    if not match or dict.__contains__(parameters, key):
        return
    account, region = parameters.account_id, parameters.region_name
    image_id = f"ami-{hashlib.sha256(f'{region}{key}'.encode()).hexdigest()[:17]}"
    ec2 = ec2_backends[account][region]
    ec2.amis[image_id] = Ami(
        ec2,
        image_id,
        name=f"ubuntu-{match[1]}-{match[2]}-server",
        owner_id=_CANONICAL,
        public=True,
        architecture="x86_64" if match[2] == "amd64" else "arm64",
        virtualization_type="hvm",
        root_device_type="ebs",
        region_name=f"{region}a",
    )
    parameters[key] = [
        Parameter(
            account_id=account,
            name=key,
            value=image_id,
            parameter_type="String",
            description=None,
            allowed_pattern=None,
            keyid=None,
            last_modified_date=unix_time(),
            version=1,
            data_type="aws:ec2:image",
        )
    ]


# pickle would make this defaultdict again with its factory for an argument.
ParameterDict.__reduce__ = lambda self: (ParameterDict, ("", ""), vars(self), None, iter(dict.items(self)))
