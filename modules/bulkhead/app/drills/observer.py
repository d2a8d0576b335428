"""The callbacks through which a rehearsal reports what is happening."""

from bulkhead.runbook.timeline import DrillEvent, Timeline


class DrillObserver:
    """Receives a rehearsal's events as they happen. This base class ignores them; override what you need."""

    def planned(self, runs: int) -> None:
        """Receive the number of drills that are about to run, counting each variant."""

    def event(self, timeline: Timeline, event: DrillEvent) -> None:
        """Receive the event that has just been added to a drill's timeline."""
