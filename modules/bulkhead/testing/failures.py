"""Explain a failed assertion about a verdict by the path or the findings behind it."""

import linecache
import re
import traceback
from collections.abc import Iterator

from rich.text import Text

from bulkhead import AccessDecision, IsolationReport, ReachAnswer, Review, report

Result = AccessDecision | ReachAnswer | IsolationReport | Review


def explain(failure: AssertionError) -> None:
    """Add a note to the failure for each of Bulkhead's results that the assertion looked at."""
    for result in {id(result): result for result in _results_in(failure)}.values():
        with report.terminal.out.capture() as shown:
            _show(result)
        failure.add_note(Text.from_ansi(shown.get()).plain.rstrip())


def _results_in(failure: AssertionError) -> Iterator[Result]:
    """Yield the results that the failed statement names, and those that it computed.

    pytest rewrites an assertion to keep the value of each call in a local variable, whose name is no identifier.
    """
    *_, (frame, _line) = traceback.walk_tb(failure.__traceback__)
    place = traceback.extract_tb(failure.__traceback__)[-1]
    lines = linecache.getlines(place.filename)[(place.lineno or 1) - 1 : place.end_lineno]
    named = set(re.findall(r"\w+", "".join(lines)))
    for name, value in {**frame.f_globals, **frame.f_locals}.items():
        if (name in named or not name.isidentifier()) and issubclass(type(value), Result):
            yield value


def _show(result: Result) -> None:
    if isinstance(result, ReachAnswer):
        report.access.show_reach(result)
    elif isinstance(result, AccessDecision):
        report.access.show_decision(result)
    else:
        report.terminal.say(f"The verdict is {result.verdict}. Findings: {len(result.findings)}.")
        report.verdict.show_findings(result.findings, result.waived)
