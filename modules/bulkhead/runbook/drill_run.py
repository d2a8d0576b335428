"""One run of a drill, from saving the sandbox to restoring it. Rehearsal and practice are both built on this."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from bulkhead import processes
from bulkhead.errors import BulkheadError
from bulkhead.isolation.findings import IsolationReport
from bulkhead.runbook.blast_radius import BlastRadius, finding_key
from bulkhead.runbook.expectations import expand
from bulkhead.runbook.library import Drill
from bulkhead.runbook.protocol import DrillSandbox
from bulkhead.runbook.record import DrillFolder, DrillRecord
from bulkhead.runbook.signal import Signal
from bulkhead.runbook.stage import Stage
from bulkhead.runbook.timeline import DrillEvent, DrillPhase, Timeline
from bulkhead.runbook.workspace import DRILL_VARIABLE, DrillWorkspace
from bulkhead.waiting import wait_until

T = TypeVar("T")


class DrillRun:
    """One fault in the sandbox. Call `start`, have something repair it, call `grade`, and always call `finish`."""

    def __init__(
        self,
        sandbox: DrillSandbox,
        drill: Drill,
        record: DrillRecord,
        on_event: Callable[[Timeline, DrillEvent], None] | None = None,
    ) -> None:
        self.drill, self.record, self._sandbox = drill, record, sandbox
        self.folder, self.workspace = DrillFolder.within(sandbox.home), DrillWorkspace(sandbox, record)
        self.stage = Stage(sandbox, record, self.workspace, self.save)
        host = record.host.name if record.host else None
        self.timeline = Timeline(drill.name, record.variant, record.tenant, host, record.seed, record.secrets, on_event)
        self.blast_radius = BlastRadius(sandbox, record, self.stage)
        self._signal = Signal(sandbox, record, self.timeline)
        self.beyond_repair: str | None = None
        """The harm that `grade` has found which no further repair can undo."""

    @property
    def alert_variables(self) -> dict[str, str]:
        """The values of the variables that the page's alert names."""
        return {name: self.record.alert[name] for name in self.drill.page.variables}

    @property
    def alert(self) -> str:
        return expand(self.drill.page.alert, self.alert_variables.__getitem__)

    def save(self) -> None:
        self.folder.write(self.record)

    @contextmanager
    def phase(self, phase: DrillPhase, *, discreet: bool = False) -> Iterator[None]:
        """Record any error in the block as a failure of this phase. Only Ctrl-C is also raised again."""
        try:
            yield
        except KeyboardInterrupt:
            self.timeline.fail(phase, "interrupted")
            raise
        except (Exception, SystemExit) as error:
            # The explanation names the fault's file.
            self.timeline.fail(phase, f"the probe failed: {error}" if discreet else self.drill.explain(error))

    def start(self) -> bool:
        """Start what the drill needs, check that it is healthy, and inject the fault. Return whether that worked."""
        for phase, step in ((DrillPhase.SETUP, self._set_up), (DrillPhase.FAULT, self._inject)):
            with self.phase(phase):
                step()
            if self.timeline.failures:
                return False
        return True

    def grade(self, *, discreet: bool = False) -> None:
        """Record whether the fault's own probes see a recovery, and whether the repair did any harm.

        A `discreet` grade says nothing of the fault but its symptom, as the person may still be looking for it.
        """
        report = None
        with self.phase(DrillPhase.RECOVERY, discreet=discreet):
            report = self._check_recovery(discreet=discreet)
        if report is None:
            if discreet:  # A person must hear of lasting harm, also while the fault's probe cannot run.
                with suppress(BulkheadError):
                    self._check_other_tenants(self.blast_radius.verify_isolation(), "the repair")
            return
        if new := [finding.summary for finding in report.findings if finding_key(finding) not in self.record.caused]:
            self.timeline.fail(DrillPhase.ISOLATION, f"the repair breaks isolation: {_first_of(new)}")
        elif not report.findings:
            self.timeline.record(DrillPhase.ISOLATION, "isolation holds")
        with self.phase(DrillPhase.OTHERS, discreet=discreet):
            self._check_other_tenants(report, "the repair")

    def was_reset(self) -> bool:
        """Return whether the cloud has been reset, or the hosts replaced, since the fault was injected."""
        return any(marker not in self.record.generation for marker in self._sandbox.generations(self.record.needs))

    def finish(self, *, keep_cloud: bool = False) -> None:
        """Undo the drill. With `keep_cloud`, the next drill starts from this cloud, and restores it for both."""
        if not self.folder.read():  # The setup failed before anything was changed.
            self.folder.remove()
            return
        with self.phase(DrillPhase.RESTORE):
            end_processes(self.folder)
            if self._try_clean_up():
                # The network path to the hosts may be what is broken, so restore the cloud and try again.
                self._sandbox.restore(self.folder.savepoint)
                if problem := self._try_clean_up():
                    self.timeline.fail(DrillPhase.RESTORE, f"{problem}. `bulkhead fleet down` discards the hosts")
            end_processes(self.folder)
            if not keep_cloud:
                self._sandbox.restore(self.folder.savepoint)
                self.folder.remove()
                self.timeline.record(DrillPhase.RESTORE, "the sandbox is as it was before the drill")

    def _set_up(self) -> None:
        record, fault = self.record, self.drill.fault
        record.access = dict(self._sandbox.provide(record.needs, record.tenant))
        self._signal.start_watching(fault.signal_of(record.variant))
        if not self.folder.read():  # Otherwise this drill follows another, and returns to that one's savepoint.
            shutil.rmtree(self.folder.path, ignore_errors=True)
            self._sandbox.save(self.folder.savepoint)
        self.workspace.create()
        self.save()
        self._call_fault(fault.prepare)
        report = self.blast_radius.verify_isolation()
        if report.findings:
            problem = _first_of([finding.summary for finding in report.findings])
            raise BulkheadError(f"the sandbox is unhealthy before the fault: {problem}. See `bulkhead verify`")
        if not fault.planned and (symptom := self._wait_for_symptom(present=False)):
            raise BulkheadError(f"the sandbox is unhealthy before the fault: {symptom}")
        self._signal.await_quiet()
        record.baseline = self.blast_radius.baseline(report)
        record.generation = " ".join(self._sandbox.generations(record.needs))
        self.timeline.tenant = record.alert.get("TENANT", "")
        self.timeline.record(DrillPhase.SETUP, "all is well")

    def _inject(self) -> None:
        self._call_fault(self.drill.fault.inject)
        self.timeline.record(DrillPhase.FAULT, "injected")
        if unset := [name for name in self.drill.page.variables if not isinstance(self.record.alert.get(name), str)]:
            raise BulkheadError(f"the page's alert names ${unset[0]}, and the fault puts no such text in stage.alert")
        if not (symptom := self._wait_for_symptom(present=True)):
            self.timeline.fail(DrillPhase.SYMPTOM, "the fault shows no symptom")
            return
        self.timeline.record(DrillPhase.SYMPTOM, symptom)
        self._signal.await_firing()
        report = self.blast_radius.verify_isolation()
        self.record.caused = list(map(finding_key, report.findings))
        self._check_other_tenants(report, "the fault")
        self.record.alerted = time.time()
        self.save()

    def _check_recovery(self, *, discreet: bool) -> IsolationReport:
        """Record whether the fault is gone, and return the isolation report that was made on the way."""
        timeline, fault = self.timeline, self.drill.fault
        self.beyond_repair = None if self.was_reset() else self._call_fault(fault.beyond_repair)
        if problem := self.beyond_repair or self._wait_for_symptom(present=False) or self._call_fault(fault.unmended):
            timeline.fail(DrillPhase.RECOVERY, problem)
        elif self.was_reset():
            timeline.fail(DrillPhase.RECOVERY, "the sandbox or its hosts were reset, which production cannot be")
        else:
            self._signal.await_clearing()
        report = self.blast_radius.verify_isolation()
        if remaining := [finding.summary for finding in report.findings if finding_key(finding) in self.record.caused]:
            if not discreet:
                timeline.fail(DrillPhase.RECOVERY, f"`bulkhead verify` still finds that {_first_of(remaining)}")
            elif not problem:
                timeline.fail(DrillPhase.RECOVERY, "the symptom is gone, but `bulkhead verify` still finds its cause")
        if not any(failure.phase is DrillPhase.RECOVERY for failure in timeline.failures):
            timeline.seconds_to_recover = round(time.time() - (self.record.alerted or 0), 1)
            timeline.record(DrillPhase.RECOVERY, "the symptom is gone, by the drill's own probe")
        return report

    def _check_other_tenants(self, report: IsolationReport, cause: str) -> None:
        if harm := list(self.blast_radius.harm_to_others(report)):
            summaries = [effect.summary for effect in harm]
            self.timeline.fail(DrillPhase.OTHERS, f"{cause} reaches another tenant: {_first_of(summaries)}")
            lasting = (effect.summary for effect in harm if effect.is_lasting)
            self.beyond_repair = self.beyond_repair or next(lasting, None)
        else:
            self.timeline.record(DrillPhase.OTHERS, f"{cause} has touched no other tenant")

    def _wait_for_symptom(self, *, present: bool) -> str | None:
        """Wait, within the fault's patience, for the symptom to appear or to clear. Return the last one seen."""
        symptom: str | None = None

        def is_as_wanted() -> bool:
            nonlocal symptom
            symptom = self._call_fault(self.drill.fault.symptom)
            return bool(symptom) == present

        wait_until(is_as_wanted, timeout=self.drill.fault.patience, interval=1)
        return str(symptom) if symptom else None

    def _try_clean_up(self) -> str | None:
        """Run the fault's `clean_up`, and return its error if it fails."""
        try:
            self._call_fault(self.drill.fault.clean_up)
        except (Exception, SystemExit) as error:
            return self.drill.explain(error)
        return None

    def _call_fault(self, method: Callable[[Stage], T]) -> T:
        try:
            return method(self.stage)
        finally:
            self.save()


def end_processes(folder: DrillFolder) -> bool:
    """End every process that the drill in `folder` has started, and return whether there was one."""
    started = processes.marked(DRILL_VARIABLE, str(folder.path))
    for process in started:
        processes.end(process, patience=3)
    return bool(started)


def _first_of(texts: Sequence[str]) -> str:
    return texts[0] + (f" (and {len(texts) - 1} more)" if len(texts) > 1 else "")
