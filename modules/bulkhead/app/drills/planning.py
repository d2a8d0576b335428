"""Decide which drills to run, and with which variant, tenant and host."""

from collections.abc import Sequence
from dataclasses import replace

from bulkhead.app.drills.provisioning import ProvisionedSandbox
from bulkhead.errors import BulkheadError, InputError
from bulkhead.runbook import selection
from bulkhead.runbook.library import ALL_VARIANTS, Drill, RunbookLibrary, in_running_order
from bulkhead.runbook.needs import Need
from bulkhead.runbook.record import DrillOwner, DrillRecord
from bulkhead.runbook.selection import DrillOptions, UnsuitedError


class DrillPlan:
    """The drills that a user has asked for, in their running order. Without `names`, that is every drill.

    Creating a plan refuses bad input, and starts nothing. `skipped` gives the reason for each drill that cannot run.
    """

    def __init__(
        self,
        sandbox: ProvisionedSandbox,
        library: RunbookLibrary,
        names: Sequence[str],
        options: DrillOptions,
        *,
        cloud_only: bool,
    ) -> None:
        self._sandbox, self._library, self._options = sandbox, library, options
        self.skipped: dict[str, str] = {}
        drills = [drill for drill in self._load(names) if not cloud_only or drill.needs == [Need.CLOUD]]
        if not drills:
            raise InputError("that leaves no drill to run; see `bulkhead runbook list`")
        if not names and options.variant not in (None, ALL_VARIANTS):
            raise InputError("each fault has variants of its own; name the drill, or give --variant all")
        self._drills = []
        for drill in in_running_order(drills):
            selection.check_options(options, drill, sandbox.lab_file.lab)
            if obstacle := sandbox.obstacle(drill.needs):
                self.skipped[drill.name] = obstacle
            else:
                self._drills.append(drill)
        if not self._drills:
            raise BulkheadError(self._why_nothing_runs())

    def records(self, owner: DrillOwner) -> list[tuple[Drill, DrillRecord]]:
        """Return a new record for each run. The sandbox must be running, as the hosts are chosen from its instances."""
        runs = []
        lab_file, instances = self._sandbox.lab_file, self._sandbox.instances()
        for drill in self._drills:
            for variant in drill.fault.variants if self._options.variant == ALL_VARIANTS else [self._options.variant]:
                options = replace(self._options, variant=variant)
                try:
                    record = selection.select(drill, options, lab_file, instances, self._library.own_folder)
                except UnsuitedError as error:
                    self.skipped[drill.name] = str(error)
                else:
                    record.owner = owner
                    runs.append((drill, record))
        if not runs:
            raise InputError(self._why_nothing_runs())
        return runs

    def _load(self, names: Sequence[str]) -> list[Drill]:
        drills = []
        for name in names or self._library.names:
            if names or self._library.has_drill(name):
                drills.append(self._library.drill(name))
            else:
                self._library.page(name)  # A malformed page is refused even if it has no drill.
                self.skipped[name] = "it has no fault to rehearse with"
        return drills

    def _why_nothing_runs(self) -> str:
        name, reason = self.skipped.popitem()
        return f"{name} cannot run, as {reason}"
