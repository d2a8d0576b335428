"""Follow a page as an operator would: run each block, check its output, and take the case that applies."""

from bulkhead.errors import BulkheadError
from bulkhead.runbook.page import PageSection, PageStep, RunbookPage
from bulkhead.runbook.shell import BlockResult, PageShell
from bulkhead.runbook.timeline import DrillPhase, EventOutcome, Timeline

# Bash exits with these when a program is missing or cannot be executed, which is a failure even in a diagnosis.
_CANNOT_RUN = (126, 127)


class PageRunner:
    """Runs the sections of one page in one shell, and records each step in the timeline."""

    def __init__(self, page: RunbookPage, shell: PageShell, timeline: Timeline) -> None:
        self._page, self._shell, self._timeline = page, shell, timeline
        self._diagnosis = ""

    def run(self, *sections: PageSection) -> bool:
        """Run the sections' steps until one fails, and return whether none did."""
        return all(self._run_step(step) for section in sections for step in self._steps(section))

    def skip(self, section: PageSection) -> None:
        """Record that a section was left out."""
        for step in self._steps(section):
            self._record(step, "left out", EventOutcome.SKIPPED)

    def _steps(self, section: PageSection) -> list[PageStep]:
        return [step for step in self._page.steps if step.section is section]

    def _run_step(self, step: PageStep) -> bool:
        if not step.rehearsed or (step.case and step.case.unmet(self._diagnosis, self._shell.lookup)):
            self._record(step, "another case" if step.rehearsed else "not rehearsed", EventOutcome.SKIPPED)
            return True
        strict = not (step.section.is_diagnostic or (step.expected and step.expected.failure))
        try:
            result = self._shell.run(step.script, strict=strict)
            output, problem = result.output, self._problem(step, result, strict=strict)
        except BulkheadError as error:
            self._shell.close()
            output, problem = "", str(error)
        if step.section.is_diagnostic:
            self._diagnosis += f"{output}\n"
        if problem:
            self._record(step, f"{self._page.path.name}:{step.line}: {problem}", EventOutcome.FAILED, output)
        else:
            self._record(step, "as expected" if step.expected else "done", EventOutcome.OK, output)
        return not problem

    def _problem(self, step: PageStep, result: BlockResult, *, strict: bool) -> str | None:
        if not self._shell.is_alive or result.status in _CANNOT_RUN or (strict and result.status):
            return f"exit status {result.status}" if result.status else "it ended the shell"
        if step.expected and step.expected.failure and not result.status:
            return "expected it to fail"
        return step.expected.unmet(result.output, self._shell.lookup) if step.expected else None

    def _record(self, step: PageStep, message: str, outcome: EventOutcome, output: str = "") -> None:
        phase = DrillPhase(step.section.lower())
        self._timeline.record(phase, message, outcome, line=step.line, command=step.script.rstrip(), output=output)
