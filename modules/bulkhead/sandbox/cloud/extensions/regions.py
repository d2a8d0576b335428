"""An account's enabled regions are those that it has used, so that a reader of every region need not visit forty."""

from typing import Any

from moto.core.base_backend import BackendDict
from moto.core.responses import ActionResult
from moto.ec2.responses.availability_zones_and_regions import AvailabilityZonesAndRegions

from bulkhead.sandbox.cloud.patching import instead


@instead(AvailabilityZonesAndRegions)
def describe_regions(response: Any) -> Any:
    response.error_on_dryrun()
    named, account = response._get_param("RegionNames", []), response.current_account
    regions = response.ec2_backend.describe_regions(named)
    if not named and not response._get_bool_param("AllRegions"):
        used = {region for backends in BackendDict._instances if account in backends for region in backends[account]}
        regions = [region for region in regions if region.name in used]
    return ActionResult({"Regions": regions})
