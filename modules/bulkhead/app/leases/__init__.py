"""See and change who owns each GPU."""

from bulkhead.app.leases.api import LeasesApi

__all__ = ["LeasesApi"]
