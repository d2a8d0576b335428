"""Machine images, and Canonical's public parameters that name Ubuntu's."""

import hashlib
import re
from typing import Any

from moto.core.utils import unix_time
from moto.ec2.models import ec2_backends
from moto.ec2.models.amis import Ami, AmiBackend
from moto.ssm.models import Parameter, ParameterDict

from bulkhead.sandbox.cloud.patching import Method, around

_CANONICAL = "099720109477"
_NOBODY = "000000000000"
_UBUNTU = re.compile(r"/aws/service/canonical/ubuntu/server/([\d.]+)/stable/current/(amd64|arm64)/hvm/ebs-gp\d/ami-id")


def _publish(ec2: Any, image_id: str, name: str, owner: str, arm: bool = False) -> None:
    ec2.amis[image_id] = Ami(
        ec2,
        image_id,
        name=name,
        owner_id=owner,
        public=True,
        architecture="arm64" if arm else "x86_64",
        virtualization_type="hvm",
        root_device_type="ebs",
        region_name=f"{ec2.region_name}a",
    )


@around(AmiBackend)
def describe_images(original: Method, ec2: Any, ami_ids: list[str] | None = None, *args: Any, **kwargs: Any) -> Any:
    """Take any image that a lab pins to exist, as the sandbox cannot know AWS's catalogue."""
    for image_id in ami_ids or ():
        if image_id.startswith("ami-") and image_id not in ec2.amis and image_id not in ec2.deleted_amis:
            _publish(ec2, image_id, f"stand-in for {image_id}", _NOBODY)
    return original(ec2, ami_ids, *args, **kwargs)


@around(ParameterDict)
def _check_loading_status(original: Method, parameters: Any, key: str) -> None:
    original(parameters, key)
    match = _UBUNTU.fullmatch(str(key))
    if not match or dict.__contains__(parameters, key):
        return
    account, region = parameters.account_id, parameters.region_name
    image_id = f"ami-{hashlib.sha256(f'{region}{key}'.encode()).hexdigest()[:17]}"
    _publish(ec2_backends[account][region], image_id, f"ubuntu-{match[1]}-{match[2]}", _CANONICAL, match[2] == "arm64")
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
