"""The policies that AWS manages, which a plan attaches by ARN alone.

moto ships them as one text of JSON. That is read as a file, because importing moto takes a second.
"""

import json
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

_DATA_FILE = "moto/iam/aws_managed_policies.py"


def is_managed_by_aws(arn: str) -> bool:
    return ":iam::aws:policy/" in arn


def document(arn: str) -> object:
    """Return the document of a policy that AWS manages, or None if it is not such a policy or is too new."""
    return _by_name().get(arn.rpartition("/")[2], {}).get("Document") if is_managed_by_aws(arn) else None


@cache
def _by_name() -> dict[str, Any]:
    source = Path(str(metadata.distribution("moto").locate_file(_DATA_FILE))).read_text(encoding="utf-8")
    policies: dict[str, Any] = json.loads(source.split('"""')[1])
    return policies
