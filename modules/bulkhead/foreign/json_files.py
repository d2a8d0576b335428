"""Open the JSON that another tool has written, and say what is wrong with a file that is not JSON."""

import json
import re
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from bulkhead.errors import InputError
from bulkhead.files import open_text

MOST_MEGABYTES = 500
_MEGABYTE = 1_000_000
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")

# These are the first bytes of files that are often given in place of a plan's JSON.
_MISTAKEN = {
    b"PK\x03\x04": "it is a binary plan, or another zip archive",
    b'{"@level"': "it is the log that `plan -json` prints as it runs, which has no values",
    b'{"sequence"': "it is the stream of events that Pulumi prints as it runs",
    b"[command]": "the action setup-terraform has added lines to it; set `terraform_wrapper: false`",
}


def load(path: Path, remedy: str) -> Any:
    """Return a file's JSON. Each error ends with `remedy`, a sentence that says how to make the right file."""
    try:
        return _parse(path)
    except InputError as error:
        raise InputError(f"{path}: {error}. {remedy}") from None


def _parse(path: Path) -> Any:
    try:
        with path.open("rb") as stream:  # It may be a pipe, so it is read only once.
            content = b"".join(islice(iter(partial(stream.read, _MEGABYTE), b""), MOST_MEGABYTES + 1))
    except OSError as error:
        raise InputError(f"it cannot be read ({error.strerror})") from None
    if len(content) > MOST_MEGABYTES * _MEGABYTE:
        raise InputError(f"it has more than {MOST_MEGABYTES} MB; split it into several stacks")
    if cause := next((cause for start, cause in _MISTAKEN.items() if content.startswith(start)), None):
        raise InputError(cause)
    try:
        with open_text(content) as stream_of_text:
            text = stream_of_text.read()
        del content, stream_of_text
        document = json.loads(text, parse_constant=_refuse_constant)
        if _SURROGATE.search(text):  # JSON can spell half of a character, which no report could be written with.
            json.dumps(document, ensure_ascii=False).encode()
        return document
    except UnicodeError:
        raise InputError("it is not text in UTF-8") from None
    except RecursionError:
        raise InputError("it is nested about a thousand levels deep, as no plan is") from None
    except json.JSONDecodeError as error:
        raise InputError(_why_not_json(error)) from None
    except ValueError:
        raise InputError("it has a number of thousands of digits, as no plan does") from None


def _refuse_constant(name: str) -> NoReturn:
    raise InputError(f"it has the value {name}, which is not JSON")


def _why_not_json(error: json.JSONDecodeError) -> str:
    text = error.doc.strip()
    if not text:
        return "it is empty"
    if not text.startswith(("{", "[")):
        return "it is not JSON"
    if error.msg == "Extra data":
        return f"it has more after its JSON, from line {error.lineno} on"
    if error.msg.startswith("Unterminated string") or not text.endswith(("}", "]")) or error.pos >= len(text):
        return "it is cut short"
    return f"it is not valid JSON at line {error.lineno}, column {error.colno}"
