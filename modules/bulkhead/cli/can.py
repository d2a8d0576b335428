from pathlib import Path
from typing import Annotated

import typer

from bulkhead import app, report
from bulkhead.cli import options
from bulkhead.errors import InputError


def can(
    action: Annotated[str | None, typer.Argument(metavar="[ACTION]", help="Such as s3:GetObject.")] = None,
    resource: Annotated[str | None, typer.Argument(metavar="[RESOURCE]", help="An ARN, a pattern, or *.")] = None,
    who: Annotated[
        str | None, typer.Option("--as", metavar="PRINCIPAL", help="An ARN, OWNER/ROLE, a service, or anonymous.")
    ] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A condition key. Repeat it for several values.")
    ] = None,
    requests: Annotated[
        Path | None,
        typer.Option(metavar="FILE.jsonl", help="Decide a file of requests, one a line, each with its own policies."),
    ] = None,
    lab: options.Lab = None,
    snapshot: options.Snapshot = None,
    plan: options.Plan = False,
    owners: options.Owners = None,
    pulumi: options.Pulumi = None,
    terraform: options.Terraform = None,
    account: options.Account = None,
    as_json: options.Json = False,
) -> None:
    """Decide requests as AWS would, offline, and name the deciding statements."""
    if requests and not any((who, action, context, lab, snapshot, plan, owners, pulumi, terraform, account)):
        answers = app.iam_requests.decide_requests(requests)
        report.access.show_decisions(requests, answers, as_json=as_json)
        raise typer.Exit(1 if any(answer.decision == "unknown" for answer in answers) else 0)
    if requests or not (who and action and resource):
        raise InputError("give either --as PRINCIPAL ACTION RESOURCE, or --requests FILE.jsonl alone")

    keys = _condition_keys(context or [])
    answer = options.open_estate(lab, snapshot, plan, owners, pulumi, terraform, account).can(
        who, action, resource, context=keys
    )
    if as_json:
        report.terminal.print_json({"results": [report.access.decision_fields(answer)]})
    else:
        report.access.show_decision(answer)
    raise typer.Exit(0 if answer.decision == "allowed" else 1)


def _condition_keys(pairs: list[str]) -> dict[str, list[str]]:
    keys: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{pair!r} is not a condition key with its value; write it like sts:ExternalId=VALUE")
        keys.setdefault(key, []).append(value)
    return keys
