"""Match a resource's own policy to the resource, where a plan has only made up the end of its name.

A program may spell out what AWS or Pulumi generated, as in `models-a1b2c3d/*`, or match it by length, as in a secret's
`-??????`. Neither matches the plan's placeholder, so the statement would seem to allow nothing.
"""

import re

from bulkhead.estate.policy_documents import as_list, parsed
from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.responses import Item

_MADE_UP = re.compile(r"(?<![0-9a-f])[0-9a-f]{17}(?![0-9a-f])[^/:]*")
_WRITTEN_OUT = re.compile(r"[^/:*]+(?=[/:]|$)")


def matched(fact: Item) -> Item:
    """Return a fact. In a policy, each statement that allows what may be the real ARN also names the made-up one."""
    if fact["Fact"] != ResourcePolicy.__name__ or not fact["document"] or not (made_up := _MADE_UP.search(fact["arn"])):
        return fact
    start = fact["arn"][: made_up.start()]
    if start not in str(fact["document"]) or not (document := parsed(fact["document"])):
        return fact
    given = as_list(document["Statement"])
    statements = [_with_made_up_names(statement, start, made_up[0]) for statement in given]
    return fact if statements == given else fact | {"document": document | {"Statement": statements}}


def _with_made_up_names(statement: object, start: str, made_up: str) -> object:
    if not isinstance(statement, dict) or statement.get("Effect") != "Allow":
        return statement
    patterns = as_list(statement.get("Resource"))
    more = [
        start + made_up + pattern[written.end() :]
        for pattern in map(str, patterns)
        if pattern.startswith(start)
        and (written := _WRITTEN_OUT.match(pattern, len(start)))
        and not _MADE_UP.search(written[0])  # That is this resource already, or another of the plan.
    ]
    return statement | {"Resource": [*patterns, *more]} if more else statement
