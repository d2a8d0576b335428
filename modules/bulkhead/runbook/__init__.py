"""Runbooks, and the drills that rehearse them. The author of a fault needs only the names that are exported here."""

from bulkhead.runbook.fault import Fault
from bulkhead.runbook.stage import Stage

__all__ = ["Fault", "Stage"]
