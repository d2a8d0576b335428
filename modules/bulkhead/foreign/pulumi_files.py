"""Open the JSON of `pulumi preview --json` or `pulumi stack export`, and say what to run for any other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bulkhead.deploy.stack_preview import EngineStep
from bulkhead.deploy.state import SECRET_MARK, SECRET_SIGNATURE, Resource
from bulkhead.errors import InputError
from bulkhead.foreign import json_files
from bulkhead.services.base.responses import Gap

MAKE_THE_JSON = (
    "Make the JSON with `pulumi preview --json --show-sames > plan.json`, or `pulumi stack export > state.json`"
)
_STATE_VERSIONS = ("3", "4")
_KEEPS_ITS_ID = frozenset({"same", "update", "import", "read", "read-replacement"})
_GETS_A_NEW_ID = frozenset({"create", "replace"})
_ENDS = frozenset({"delete", "discard"})
# Each of these only repeats a part of another step.
_REPEATS = frozenset(
    {"create-replacement", "delete-replaced", "discard-replaced", "import-replacement", "remove-pending-replace"}
    | {"diff", "refresh"}
)


@dataclass(frozen=True, slots=True)
class Transition:
    """One resource of a stack, as it is and as it would be. Either is None where there is no resource."""

    old: Resource | None
    new: Resource | None
    deployed: Resource | None = None
    """This has the ID and the outputs of `new`, unless that is yet to be created."""
    is_same: bool = False


@dataclass(frozen=True)
class StackFile:
    """What one file says of one stack. The transitions are in an order in which each follows what it depends on."""

    path: Path
    transitions: Sequence[Transition]
    steps: Sequence[EngineStep] | None = None
    """A state has none."""
    config: Mapping[str, Any] = field(default_factory=dict)
    gaps: Sequence[Gap] = ()


def load(path: Path) -> StackFile:
    """Return the stack in a preview or in a state."""
    document = json_files.load(path, MAKE_THE_JSON)
    keys = document.keys() if isinstance(document, dict) else set()
    if keys & {"format_version", "terraform_version", "lineage"}:
        raise InputError(f"{path}: it is Terraform's JSON. Give it with --terraform")
    if keys & {"steps", "changeSummary", "diagnostics"}:
        return _preview(path, document)
    if "deployment" in keys:
        return _state(path, document)
    if "resourcePlans" in keys:
        raise refusal(path, "it is a plan from `--save-plan`, which lacks the resources' state")
    if "checkpoint" in keys:
        raise refusal(path, "it is a backend's own file")
    raise refusal(path, "it is JSON, but neither a preview nor a state of Pulumi's")


def refusal(path: Path, cause: str) -> InputError:
    """Return the error for a path that cannot be read, with the commands that make a file that can."""
    return InputError(f"{path}: {cause}. {MAKE_THE_JSON}")


def _state(path: Path, document: dict[str, Any]) -> StackFile:
    if (version := str(document.get("version"))) not in _STATE_VERSIONS:
        raise refusal(path, f"its version is {version[:20]}, and Bulkhead reads states of the versions 3 and 4")
    deployment = document["deployment"] or {}
    if not (resources := deployment.get("resources")):
        raise refusal(path, "the stack has no resources, as it has not been deployed")
    # A resource that has been replaced, but whose deletion failed, still exists.
    present = (_marked(resource) for resource in resources if not resource.get("pendingReplacement"))
    reason = "an update was interrupted, so resources may exist that it lacks; run `pulumi refresh`"
    gaps = [Gap("", f"the whole of {path}", reason)] if deployment.get("pending_operations") else []
    return StackFile(path, [Transition(state, state, state, is_same=True) for state in present], gaps=gaps)


def _preview(path: Path, document: dict[str, Any]) -> StackFile:
    # A diagnostic may quote a secret, so none is repeated.
    if any(diagnostic.get("severity") == "error" for diagnostic in document.get("diagnostics") or ()):
        raise refusal(path, "the preview failed, so it lacks some resources; fix the error in its `diagnostics` first")
    steps = document.get("steps") or []
    if all(step["op"] == "refresh" for step in steps):
        raise refusal(path, "it has no step of a program, as with `pulumi refresh`")
    if odd := {step["op"] for step in steps} - _KEEPS_ITS_ID - _GETS_A_NEW_ID - _ENDS - _REPEATS:
        raise refusal(path, f"it has a step {str(min(odd))[:40]!r}, which this version of Bulkhead does not know")
    left_out = (document.get("changeSummary") or {}).get("same", 0) - sum(step["op"] == "same" for step in steps)
    gap = Gap("", f"{left_out} unchanged resources in {path}", "the preview leaves them out; run it with --show-sames")
    transitions = [_transition(step) for step in steps if step["op"] not in _REPEATS]
    return StackFile(path, transitions, steps, document.get("config") or {}, [gap] if left_out > 0 else [])


def _transition(step: EngineStep) -> Transition:
    old, new = (_marked(state) if state else None for state in (step.get("oldState"), step.get("newState")))
    if step["op"] in _ENDS:
        return Transition(step["oldState"], None)
    if step["op"] in _GETS_A_NEW_ID:
        return Transition(old, step["newState"])
    if new is None or (old is None and step["op"] == "same"):  # --target has left its creation out.
        return Transition(old, old, old, is_same=True)
    is_another = old is None or new.get("id") not in (None, old.get("id"))
    return Transition(old, new, new if is_another else old, is_same=step["op"] == "same" and not is_another)


def _marked(state: Resource) -> Resource:
    """Return a resource in which what it declares to be secret is marked so, even if the file shows it bare."""
    for key in state.get("additionalSecretOutputs") or ():
        for properties in (state.get("inputs") or {}, state.get("outputs") or {}):
            if key in properties:
                properties[key] = {SECRET_MARK: SECRET_SIGNATURE, "value": properties[key]}
    return state
