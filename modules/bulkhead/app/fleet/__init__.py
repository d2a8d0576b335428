"""Start, configure and inspect GPU hosts."""

from bulkhead.app.fleet.api import FleetApi
from bulkhead.app.fleet.options import RolloutOptions, parse_settings

__all__ = ["FleetApi", "RolloutOptions", "parse_settings"]
