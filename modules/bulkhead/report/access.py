"""The answers of `reach` and `can`, for the terminal and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from bulkhead import report

if TYPE_CHECKING:
    from bulkhead.app.iam_requests import AccessDecision
    from bulkhead.isolation.network.reach import ReachAnswer


def reach_fields(answer: "ReachAnswer") -> dict[str, object]:
    path = list(map(asdict, answer.path))
    return {"verdict": answer.verdict, "blocked_by": answer.blocked_by, "path": path, "notes": answer.notes}


def show_reach(answer: "ReachAnswer") -> None:
    report.terminal.say(f"{answer.verdict} by {answer.blocked_by}" if answer.blocked_by else answer.verdict)
    report.verdict.show_steps(answer.path)
    for note in answer.notes:
        report.terminal.say(note)


def decision_fields(answer: "AccessDecision") -> dict[str, object]:
    fields: dict[str, object] = {} if answer.line is None else {"line": answer.line}
    fields["decision"], fields["reason"] = answer.decision, answer.reason
    fields["statements"] = [{"policy": one.policy, "index": one.index, "sid": one.sid} for one in answer.statements]
    if answer.resources:
        fields["resources"] = list(map(asdict, answer.resources))
    if answer.evidence:
        fields["evidence"] = list(map(asdict, answer.evidence))
    return fields


def show_decision(answer: "AccessDecision") -> None:
    report.terminal.say(report.terminal.printable(f"{answer.decision}: {answer.reason}"))
    report.verdict.show_steps(answer.evidence)


def show_decisions(file: Path, answers: Sequence["AccessDecision"], *, as_json: bool) -> None:
    """Print the answers to a file of requests. There can be millions, so this does without Rich and indentation."""
    if as_json:
        print(json.dumps({"results": list(map(decision_fields, answers))}))
        return
    for answer in answers:
        places = ", ".join(
            f"{statement.policy} statement {statement.index}" + (f" {statement.sid!r}" if statement.sid else "")
            for statement in answer.statements
        )
        reason = answer.reason if answer.reason.isprintable() else repr(answer.reason)
        print(f"{file}:{answer.line}: {answer.decision}: {reason}" + (f": {places}" if places else ""))
