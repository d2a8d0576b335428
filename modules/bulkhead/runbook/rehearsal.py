"""A drill with nobody at the keyboard, in which the page's own commands must find the fault and fix it."""

from contextlib import closing

from bulkhead.runbook.drill_run import DrillRun
from bulkhead.runbook.page import PageSection
from bulkhead.runbook.page_runner import PageRunner
from bulkhead.runbook.shell import PageShell
from bulkhead.runbook.timeline import DrillPhase


def rehearse(run: DrillRun, *, mitigate: bool = True, has_follower: bool = False) -> None:
    """Run a drill from start to finish. If it passes and has a follower, leave the cloud as it is for that one."""
    try:
        if run.start():
            _follow_page(run, mitigate=mitigate, roll_back=not has_follower)
    finally:
        run.finish(keep_cloud=has_follower and run.timeline.passed)


def _follow_page(run: DrillRun, *, mitigate: bool, roll_back: bool) -> None:
    shell = PageShell(run.stage.environment | run.alert_variables, run.stage.folder, run.folder.path)
    runner = PageRunner(run.drill.page, shell, run.timeline)

    def passes(section: PageSection, *, wanted: bool = True) -> bool:
        if not wanted:
            runner.skip(section)
            return True
        with run.phase(DrillPhase(section.lower())):
            return runner.run(section)
        return False

    with closing(shell):
        diagnosed = all(map(passes, (PageSection.SYMPTOM, PageSection.IMPACT, PageSection.DIAGNOSE)))
        if not (diagnosed and passes(PageSection.MITIGATE, wanted=mitigate)):
            return
        passes(PageSection.VERIFY)
        run.grade()
        # Rolling back undoes the repair, so it comes last.
        if run.timeline.passed and passes(PageSection.PREVENT):
            passes(PageSection.ROLL_BACK, wanted=roll_back)
