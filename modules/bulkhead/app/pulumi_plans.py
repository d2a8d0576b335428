"""Read anyone's Pulumi, from its previews, its states or its Python projects, as one estate."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from bulkhead.app.callbacks import Callbacks
from bulkhead.deploy.mocks.job import MockResult
from bulkhead.errors import InputError
from bulkhead.estate.secrets import Secrets
from bulkhead.foreign import pulumi_files, pulumi_project, pulumi_stack
from bulkhead.foreign.plan import ForeignPlan
from bulkhead.foreign.pulumi_files import StackFile
from bulkhead.foreign.pulumi_project import PythonProject
from bulkhead.foreign.pulumi_providers import REGION_IN_TEXT, USUAL_REGION
from bulkhead.preview import engine_steps
from bulkhead.preview.compare import compare
from bulkhead.preview.operations import Op, Operation
from bulkhead.services.base.planned import PlannedResource
from bulkhead.services.base.responses import Gap

_APPLY_NOTE = "Pulumi's preview leaves out any resource that a program declares in an `apply` of a value not yet known."


def read(paths: Sequence[Path], *, default_account: str, callbacks: Callbacks) -> ForeignPlan:
    """Return the plan that the paths make together. A provider that names no account is in `default_account`."""
    estate = _PulumiEstate(default_account)
    projects = [pulumi_project.load(path) for path in paths if pulumi_project.is_project(path)]
    for file in _stack_files([path for path in paths if not pulumi_project.is_project(path)]):
        with _refusing_other_shapes(file.path):
            estate.add_file(file)
    estate.add_projects(projects, callbacks)
    return estate.plan()


def _stack_files(paths: Sequence[Path]) -> Iterator[StackFile]:
    """Yield a file for each stack. A preview and a state of one name make one, if the preview needs the state."""
    by_stack = defaultdict(list)
    for path in paths:
        with _refusing_other_shapes(path):
            file = pulumi_files.load(path)
            by_stack[file.key].append(file)
    for files in by_stack.values():
        match sorted(files, key=lambda file: file.steps is None):
            case [preview, state] if preview.left_out and state.steps is None:
                yield pulumi_files.with_unchanged(preview, state)
            case _:
                yield from files


@contextmanager
def _refusing_other_shapes(path: Path) -> Iterator[None]:
    """Refuse a file that is not as Pulumi writes it. The readers index into it freely, and no value is quoted."""
    try:
        yield
    except RecursionError:
        raise pulumi_files.refusal(path, "it is nested hundreds of levels deep, as no plan is") from None
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise pulumi_files.refusal(path, "a step or a resource in it is not as Pulumi writes it") from None


class _PulumiEstate:
    """The stacks that have been read so far."""

    def __init__(self, default_account: str) -> None:
        self._default_account, self._secrets = default_account, Secrets()
        self._before: list[PlannedResource] = []
        self._after: list[PlannedResource] = []
        self._declared: list[PlannedResource] = []
        """These are the resources of the projects, whose secrets are resolved already."""
        self._operations: list[Operation] = []
        self._has_preview = False
        self._gaps: list[Gap] = []
        self._notes: list[str] = []
        self._exports: dict[str, dict[str, Any]] = {}
        self._default_profiles: set[str] = set()
        self._stack_names: Counter[str] = Counter()
        self._read_from: dict[tuple[str, str, str], str] = {}

    def add_file(self, file: StackFile) -> None:
        path = file.path
        found = pulumi_stack.read(file, self._default_account, self._secrets, self._namespace(file.key))
        for resource in found.before:
            key = (resource.urn, resource.account, resource.id)
            if resource.account and self._read_from.setdefault(key, resource.stack) != resource.stack:
                raise InputError(f"{path}: it is of the same stack as {self._read_from[key]}; give only one of them")
        self._before += found.before
        self._after += found.after
        self._gaps += file.gaps
        if file.left_out:
            reason = "the preview leaves them out; run it with --show-sames, or also give `pulumi stack export`"
            self._gaps.append(Gap("", f"{file.left_out} unchanged resources in {path}", reason))
        self._exports |= found.exports
        self._default_profiles |= {found.default_profile} if found.default_profile is not None else set()
        if file.steps is not None:
            self._has_preview = True
            self._operations += engine_steps.operations(str(path), file.steps)

    def add_projects(self, projects: Sequence[PythonProject], callbacks: Callbacks) -> None:
        """Run each project, and again whenever the outputs of a stack that it refers to have changed."""
        namespaces = [self._namespace(project.key) for project in projects]
        results: dict[int, MockResult] = {}
        waiting = list(range(len(projects)))
        for _ in range(len(projects) ** 2):  # Stacks that refer to each other in a circle may never settle.
            if not waiting:
                break
            project = projects[index := waiting.pop(0)]
            callbacks.note(f"Running the stack {project.stack} of {project.path} under mocks.")
            results[index] = project.run(self._default_account, self._exports, namespaces[index])
            outputs = results[index].exports[project.key]
            if self._stack_names[project.key] == 1 and self._exports.get(project.key) != outputs:
                self._exports[project.key] = outputs
                users = (other for other, result in results.items() if project.key in result.referenced_stacks)
                waiting += [other for other in users if other != index and other not in waiting]
        for index in waiting:
            self._gaps.append(Gap("", str(projects[index].path), "its stack and another refer to each other's outputs"))
        for index, result in sorted(results.items()):
            self._add_result(projects[index], result)

    def _add_result(self, project: PythonProject, result: MockResult) -> None:
        self._declared += (replace(resource, stack=str(project.path)) for resource in result.resources)
        if result.uses_ambient_account:
            self._default_profiles.add(project.config.get("aws:profile", ""))
        if project.uses_environments:
            reason = "a part of it is in Pulumi ESC, which needs the network; give the JSON of a preview"
            self._gaps.append(Gap("", f"the configuration of {project.path}", reason))
        assumed = [resource.inputs for resource in result.resources if resource.region == USUAL_REGION]
        is_assumed = result.uses_ambient_region and not project.region
        if is_assumed and set(REGION_IN_TEXT.findall(json.dumps(assumed))) - {USUAL_REGION}:
            self._gaps.append(Gap("", f"the region of {project.path}", "nothing sets it; set aws:region or AWS_REGION"))
        if missing := sorted(set(result.referenced_stacks) - self._exports.keys()):
            self._notes.append(f"The outputs of {', '.join(missing)} are unknown; add each one's folder or state.")

    def _namespace(self, stack: str) -> str:
        """Return what sets a stack's made-up IDs apart from those of another backend's stack of the same name."""
        self._stack_names[stack] += 1
        return "+" * (self._stack_names[stack] - 1)

    def plan(self) -> ForeignPlan:
        distinct = {id(resource): resource for resource in (*self._after, *self._before)}
        resolved = dict(zip(distinct, self._secrets.resolved(list(distinct.values())), strict=True))
        before, after = ([resolved[id(resource)] for resource in side] for side in (self._before, self._after))
        if len(self._default_profiles) > 1:
            reason = "they use different profiles, and nothing names their accounts; set aws:allowedAccountIds in each"
            self._gaps.append(Gap("", "the accounts of the stacks", reason))
        if any(operation.op in (Op.CREATE, Op.REPLACE) for operation in self._operations):
            self._notes.append(_APPLY_NOTE)
        return ForeignPlan(
            after=[*after, *self._declared],
            # Beside a preview, a state is a part of the estate that does not change.
            before=before if self._has_preview else (),
            operations=[*self._operations, *compare((), self._declared)] if self._has_preview else (),
            gaps=self._gaps,
            notes=self._notes,
            uses_default_account=bool(self._default_profiles),
        )
