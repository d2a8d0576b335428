"""Break a sandbox, and have a runbook or a person repair it."""

from bulkhead.app.drills.api import DrillsApi
from bulkhead.app.drills.runner import DrillRunner
from bulkhead.runbook.timeline import DrillObserver

__all__ = ["DrillObserver", "DrillRunner", "DrillsApi"]
