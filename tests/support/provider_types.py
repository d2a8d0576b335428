"""The provider's resource types with their inputs, read from the SDK's source, as importing it all takes a minute."""

import importlib.util
import re
from functools import cache
from pathlib import Path

from bulkhead.deploy.state import short_type

SDK = Path(importlib.util.find_spec("pulumi_aws").origin).parent
_ARGUMENTS = re.compile(r"^class (\w+)Args:\n    def __init__\(__self__(.*?)\):\n", re.M | re.S)
_DEEPEST = 4


def modules():
    return sorted(path.parent.name for path in SDK.glob("*/__init__.py"))


@cache
def types_of(module):
    """Return the paths of each type's inputs, such as `vpcConfig.subnetIds`, by the type's short name."""
    folder = SDK / module if (SDK / module).exists() else SDK / f"{module}_"
    blocks = dict(_ARGUMENTS.findall(path.read_text())) if (path := folder / "_inputs.py").exists() else {}

    def paths(signature, above):
        for name, hint in re.findall(r"^\s+(\w+): (.*)$", signature, re.M):
            path = (*above, re.sub("_(.)", lambda match: match[1].upper(), name.rstrip("_")))
            yield ".".join(path)
            if (block := re.search(r"'(\w+)Args'", hint)) and len(path) <= _DEEPEST:
                yield from paths(blocks.get(block[1], ""), path)

    found = {}
    for text in (path.read_text() for path in folder.glob("[a-z]*.py") if not path.name.startswith("get_")):
        if token := re.search(r'type_token\("(aws:[^"]+)"\)', text):
            arguments = _ARGUMENTS.search(text)
            found[short_type(token[1])] = list(paths(arguments[2] if arguments else "", ()))
    return found


def all_types():
    return {name: inputs for module in modules() for name, inputs in types_of(module).items()}


def inputs_of(name):
    return types_of(name.partition(".")[0])[name]
