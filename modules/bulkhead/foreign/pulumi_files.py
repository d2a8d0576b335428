"""Open the JSON of `pulumi preview --json` or `pulumi stack export`, and say what to run for any other file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bulkhead.deploy.stack_preview import EngineStep
from bulkhead.deploy.state import SECRET_MARK, SECRET_SIGNATURE, Resource
from bulkhead.errors import InputError
from bulkhead.foreign import json_files
from bulkhead.foreign.pulumi_providers import is_default_provider
from bulkhead.services.base.responses import Gap

MAKE_THE_JSON = (
    "Make the JSON with `pulumi preview --json --show-sames > plan.json`, or `pulumi stack export > state.json`"
)
_STATE_VERSIONS = ("3", "4")
_KEEPS_ITS_ID = frozenset({"same", "update", "import", "read", "read-replacement"})
_GETS_A_NEW_ID = frozenset({"create", "replace"})
_ENDS = frozenset({"delete", "discard"})
_MAKES_A_REPLACEMENT = frozenset({"create-replacement", "import-replacement"})
# Each of these only repeats a part of another step.
_REPEATS = _MAKES_A_REPLACEMENT | {"delete-replaced", "diff", "discard-replaced", "refresh", "remove-pending-replace"}


@dataclass(frozen=True, slots=True)
class Transition:
    """One resource of a stack, as it is and as it would be. Either is None where there is no resource."""

    old: Resource | None
    new: Resource | None
    deployed: Resource | None = None
    """This has the ID and the outputs of `new`, unless that is yet to be created."""
    is_same: bool = False

    @property
    def urn(self) -> str:
        return str((self.new or self.old or {})["urn"])


@dataclass(frozen=True)
class StackFile:
    """What one file says of one stack. The transitions are in an order in which each follows what it depends on."""

    path: Path
    transitions: Sequence[Transition]
    steps: Sequence[EngineStep] | None = None
    """A state has none."""
    config: Mapping[str, Any] = field(default_factory=dict)
    gaps: Sequence[Gap] = ()
    left_out: int = 0
    """Without --show-sames, a preview only counts the resources that do not change."""

    @property
    def key(self) -> str:
        """Return PROJECT/STACK."""
        stack, project = self.transitions[0].urn.removeprefix("urn:pulumi:").split("::")[:2]
        return f"{project}/{stack}"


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
    present = (_completed(resource) for resource in resources if not resource.get("pendingReplacement"))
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
    for step in steps:
        for state in filter(None, (step.get("oldState"), step.get("newState"))):
            state.setdefault("urn", step["urn"])
            _completed(state)
    left_out = (document.get("changeSummary") or {}).get("same", 0) - sum(step["op"] == "same" for step in steps)
    # With --target, the engine calls a creation that it leaves out `same`.
    skipped = [
        step for step in steps if step["op"] == "same" and not (step.get("oldState") or step["newState"].get("id"))
    ]
    reason = "--target leaves their creation out, but they were judged as made; preview without it"
    has_own_step = {step["urn"] for step in steps if step["op"] in _KEEPS_ITS_ID | _GETS_A_NEW_ID}
    transitions = [
        _transition(step)
        for step in steps
        if step["op"] not in _REPEATS or (step["op"] in _MAKES_A_REPLACEMENT and step["urn"] not in has_own_step)
    ]
    gaps = [Gap("", f"{len(skipped)} resources in {path}", reason)] if skipped else []
    return StackFile(path, transitions, steps, document.get("config") or {}, gaps, max(left_out, 0))


def with_unchanged(preview: StackFile, state: StackFile) -> StackFile:
    """Return a preview that has left out its unchanged resources, with those taken from the state of its stack."""
    in_preview = {transition.urn for transition in preview.transitions}
    unchanged = [transition for transition in state.transitions if transition.urn not in in_preview]
    # The engine counts neither the default providers nor the resources that a program only reads.
    states = (transition.old or {} for transition in unchanged)
    count = sum(not (found.get("external") or is_default_provider(found["urn"])) for found in states)
    if count != preview.left_out:
        cause = f"it leaves out {preview.left_out} unchanged resources, but {state.path} has {count} others"
        raise refusal(preview.path, f"{cause}, so it was made from another state")
    transitions, gaps = [*unchanged, *preview.transitions], [*preview.gaps, *state.gaps]
    return replace(preview, transitions=transitions, gaps=gaps, left_out=0)


def _transition(step: EngineStep) -> Transition:
    old, new = step.get("oldState"), step.get("newState")
    if step["op"] in _ENDS:
        return Transition(step["oldState"], None)
    if step["op"] == "same" and not new:
        return Transition(old, old, old, is_same=True)
    if not new:
        raise ValueError("a resource without its new state would pass for one that is deleted")
    if step["op"] in _GETS_A_NEW_ID | {"create-replacement"} or not (old or new.get("id")):
        return Transition(old, new)
    is_another = old is None or new.get("id") not in (None, old.get("id"))
    return Transition(old, new, new if is_another else old, is_same=step["op"] == "same" and not is_another)


def _completed(state: Resource) -> Resource:
    """Fill in what a resource's other fields imply, and mark what it declares to be secret even if it is shown bare."""
    state.setdefault("type", state["urn"].split("::")[2].rpartition("$")[2])
    state.setdefault("custom", any(map(state.get, ("id", "inputs", "provider"))))
    for key in state.get("additionalSecretOutputs") or ():
        for properties in (state.get("inputs") or {}, state.get("outputs") or {}):
            if key in properties:
                properties[key] = {SECRET_MARK: SECRET_SIGNATURE, "value": properties[key]}
    return state
