from pathlib import Path
from typing import Annotated

import typer

from bulkhead.cli import options


def can(
    requests: Annotated[Path, typer.Option(metavar="FILE.jsonl", help="One request a line, with its policies.")],
    as_json: options.Json = False,
) -> None:
    """Decide requests as AWS would, offline, and name the deciding statements."""
    import json

    from bulkhead.isolation.iam.evaluation import Decision, evaluate
    from bulkhead.isolation.iam.requests import read

    verdicts = [(line, evaluate(request)) for line, request in read(requests)]
    if as_json:
        results = [
            {
                "line": line,
                "decision": verdict.decision,
                "reason": verdict.reason,
                "statements": [
                    {"policy": each.policy, "index": each.index, "sid": each.sid} for each in verdict.statements
                ],
            }
            for line, verdict in verdicts
        ]
        print(json.dumps({"results": results}))
    else:
        for line, verdict in verdicts:
            places = ", ".join(
                f"{each.policy} statement {each.index}" + (f" {each.sid!r}" if each.sid else "")
                for each in verdict.statements
            )
            reason = verdict.reason if verdict.reason.isprintable() else repr(verdict.reason)
            print(f"{requests}:{line}: {verdict.decision}: {reason}" + (f": {places}" if places else ""))
    raise typer.Exit(1 if any(verdict.decision is Decision.UNKNOWN for _, verdict in verdicts) else 0)
