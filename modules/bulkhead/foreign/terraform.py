"""Read Terraform's plans and states as planned resources, with Pulumi's names."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from bulkhead.estate import policy_documents
from bulkhead.estate.placeholders import Placeholders
from bulkhead.estate.secrets import TOKEN, Secrets
from bulkhead.foreign import terraform_files
from bulkhead.foreign.plan import ForeignPlan
from bulkhead.foreign.terraform_accounts import ResourcePlaces
from bulkhead.foreign.terraform_document import Json, ResourceInstance, TerraformDocument, has_mark
from bulkhead.foreign.terraform_links import POLICY_DOCUMENT, InstanceLinks, bound_resources
from bulkhead.foreign.terraform_names import OTHER_PROVIDERS, Attributes, policy_document, pulumi_type
from bulkhead.foreign.terraform_operations import operation
from bulkhead.foreign.terraform_references import References, UnknownOutput
from bulkhead.foreign.terraform_values import RepeatedValues, ValueConverter, owners_own_grant
from bulkhead.preview.compare import compare
from bulkhead.preview.operations import Operation, sparing_new_stores
from bulkhead.services import table
from bulkhead.services.base.planned import UNKNOWN, PlannedResource
from bulkhead.services.base.responses import Gap

PROVISIONER = f"{OTHER_PROVIDERS}provisioner"
"""A resource's provisioners count as a resource of this type, as they can do anything."""

_SHORTEST_SECRET = 4
# Older versions do not mark in a state what only a provider's schema calls sensitive, and Bulkhead has only AWS's.
_SECRET_BY_NAME = re.compile(r"(_|\.)(password|secret|token|private_key(_\w+)?)$|^\w*(password|bytes|secret(_v1)?)\.")
_NO_CONFIGURATION = "The plan lacks its `configuration`, which has the references and the providers; give it whole."
_LOST_IN_JSON = (
    "A plan's JSON leaves out locals, computed indexes, dynamic blocks and the expression around a reference. "
    "Give the project's folder to have them all evaluated."
)
_APPLIED = "A folder is applied in the default workspace, with its variables' defaults and its automatic .tfvars files."
_ACCOUNT_NOT_KNOWN = (
    "The account of some resources is not known. Give each provider `allowed_account_ids`, and verify a plan: "
    "a state does not say which provider has made a resource."
)


@dataclass(frozen=True)
class TerraformStack:
    """The JSON of one plan or state, and the path that it stands for."""

    path: Path
    content: Json
    sandbox_accounts: Mapping[str, str] | None = None
    """If the project was applied into a sandbox, these are the accounts of its providers. All of it counts as new."""
    gaps: Sequence[Gap] = ()


@dataclass
class TerraformReader:
    """The reader of the stacks of one estate. Each is added alone, so that only one JSON is in memory at a time."""

    default_account: str
    secrets: Secrets = field(default_factory=Secrets)
    placeholders: Placeholders = field(default_factory=Placeholders)
    seeds: Counter[str] = field(default_factory=Counter)
    """This counts the new resources at each address and place, so that those of two stacks get different IDs."""
    _after: list[PlannedResource] = field(default_factory=list)
    _before: list[PlannedResource] = field(default_factory=list)
    _recorded: list[PlannedResource] = field(default_factory=list)
    _created: list[PlannedResource] = field(default_factory=list)
    _operations: list[Operation] = field(default_factory=list)
    _gaps: list[Gap] = field(default_factory=list)
    _notes: dict[str, None] = field(default_factory=dict)
    _default_sign_ins: set[object] = field(default_factory=set)

    def add(self, stack: TerraformStack) -> None:
        """Read a stack. Raise `InputError` if its JSON is not of the shape that Terraform gives."""
        try:
            self._add(stack)
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            cause = "a part of it is missing, is nested too deeply, or is not as Terraform writes it"
            raise terraform_files.refusal(stack.path, cause) from None

    def _add(self, stack: TerraformStack) -> None:
        document, is_applied = TerraformDocument(stack.content), stack.sandbox_accounts is not None
        if document.left_out and not is_applied:
            raise terraform_files.incomplete(stack.path, f"it lacks {document.left_out[0]}")
        reading = _StackReading(self, stack, document)
        for instance, before, after in reading.resources(with_before=not (document.is_state or is_applied)):
            self._after += filter(None, [after])
            self._before += filter(None, [before])
            if after and not before:
                (self._recorded if document.is_state else self._created).append(after)
            elif before and (changed := operation(instance, before, after)):
                self._operations.append(changed)
            if after and not before and not (is_applied or document.is_state):
                self._notes[_LOST_IN_JSON if "configuration" in stack.content else _NO_CONFIGURATION] = None
            if after and after.account == UNKNOWN:
                self._notes[_ACCOUNT_NOT_KNOWN] = None
        self._after += reading.provisioners()
        self._gaps += stack.gaps
        if is_applied:
            self._notes[_APPLIED] = None
        self._default_sign_ins |= reading.places.default_sign_ins

    def plan(self) -> ForeignPlan:
        """Return the estate of all the stacks. Beside a plan that has a prior state, a state is what exists already."""
        before = [*self._before, *self._recorded] if self._before else []
        reason = "they may sign in differently, and nothing names their accounts; set allowed_account_ids in each"
        unsettled = [Gap("", "the accounts of the stacks", reason)] if len(self._default_sign_ins) > 1 else []
        return ForeignPlan(
            self.secrets.resolved(self._after),
            self.secrets.resolved(before),
            sparing_new_stores([*compare((), self._created), *self._operations]) if before else (),
            [*self._gaps, *unsettled],
            list(self._notes),
            bool(self._default_sign_ins),
        )


class _StackReading:
    """The reading of one stack."""

    def __init__(self, reader: TerraformReader, stack: TerraformStack, document: TerraformDocument) -> None:
        self._reader, self._stack, self._document = reader, str(stack.path), document
        self._references = References(document)
        self.places = ResourcePlaces(document, self._references, reader.default_account, stack.sandbox_accounts)
        self._repeated = RepeatedValues(document.instances.values())
        declared = document.calls[()]["module"].get("variables", {})
        secret = (value for name, value in document.variables.items() if declared.get(name, {}).get("sensitive"))
        texts = [text for text in secret if isinstance(text, str) and len(text) >= _SHORTEST_SECRET]
        self._converter = ValueConverter(reader.secrets, [json.dumps(text)[1:-1] for text in texts] + texts)
        self._after: dict[ResourceInstance, PlannedResource] = {}
        self._policies: dict[ResourceInstance, str] = {}
        self._seeds: dict[ResourceInstance, str] = {}

    def resources(
        self, *, with_before: bool
    ) -> Iterator[tuple[ResourceInstance, PlannedResource | None, PlannedResource | None]]:
        """Yield each managed instance, with the resource that it is before the plan and after it."""
        for instance in self._in_order():
            if not instance.is_managed:
                if instance.type == POLICY_DOCUMENT and instance.unknown:
                    self._policies[instance] = self._policy(instance)
                continue
            before = after = None
            if instance.after is not None:
                attributes = pulumi_type(instance.type)[1]
                filled = self._links(instance).filled(attributes) if instance.unknown else instance.after
                after = self._after[instance] = self._resource(instance, filled, is_after=True)
            if with_before and instance.before is not None:
                is_same = instance.actions == ["no-op"] and not instance.unknown
                before = after if is_same else self._resource(instance, instance.before, is_after=False)
            yield instance, before, after

    def provisioners(self) -> Iterator[PlannedResource]:
        """Yield a resource for the provisioners of each instance. Its input changes whenever their code does."""
        for instance, resource in self._after.items():
            if given := (instance.block or {}).get("provisioners"):
                inputs = {"digest": hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()}
                place = (resource.account, resource.region)
                urn = f"{resource.urn}::provisioner"
                yield PlannedResource(self._stack, PROVISIONER, instance.address, urn, *place, inputs, urn, inputs)

    def _in_order(self) -> Iterator[ResourceInstance]:
        """Yield the instances, each after those whose unknown values it uses."""
        needs: dict[tuple[str, int], list[ResourceInstance]] = {}
        order: TopologicalSorter[ResourceInstance] = TopologicalSorter()
        for instance in self._document.instances.values():
            if not (instance.unknown and instance.expressions):
                yield instance
                continue
            if (key := (instance.module, id(instance.block))) not in needs:
                outputs = self._references.all_of(instance.expressions, instance.module)
                needs[key] = [output.instance for output in outputs if output.instance.expressions]
            order.add(instance, *needs[key])
        yield from order.static_order()

    def _links(self, instance: ResourceInstance) -> InstanceLinks:
        return InstanceLinks(instance, self._references, self._value_of)

    def _value_of(self, output: UnknownOutput) -> Any:
        """Return the placeholder for a value that AWS will choose. Another provider's could be anything."""
        if output.instance in self._policies:
            return self._policies[output.instance]
        if not (output.instance.is_of_aws and (resource := self._after.get(output.instance))):
            return UNKNOWN
        if output.path == ("id",):
            return resource.id
        value: Any = resource.values
        attributes = pulumi_type(output.instance.type)[1]
        for step in output.path:
            if isinstance(step, str):
                value = value.get(attributes[step].key) if isinstance(value, dict) else None
                attributes = attributes[step].members
            elif isinstance(value, list):  # Otherwise it is a single block, which Pulumi does not put in a list.
                value = value[step] if step < len(value) else None
        return value if isinstance(value, str | int) else UNKNOWN

    def _policy(self, instance: ResourceInstance) -> str:
        """Return the text of a policy document that Terraform will build only once what it names exists."""
        filled = self._links(instance).filled(policy_document())
        arguments = ValueConverter(None).block(filled, policy_document(), None)
        texts = json.dumps(arguments)
        for statement in filter(lambda given: isinstance(given, dict), arguments.get("statements", ())):
            bound_resources(statement)
        # Before its version 5, the provider also took one document as source_json, and one as override_json.
        for key, older in (("sourcePolicyDocuments", "sourceJson"), ("overridePolicyDocuments", "overrideJson")):
            if isinstance(documents := arguments.get(key, []), list):
                arguments[key] = list(
                    map(self._reader.secrets.behind, filter(None, [*documents, arguments.get(older)]))
                )
        try:
            text = policy_documents.render(arguments)
        except (KeyError, ValueError):
            return UNKNOWN
        is_secret = has_mark(instance.sensitive_after) or TOKEN.search(texts)
        return self._reader.secrets.hide(text) if is_secret and text != UNKNOWN else text

    def _sensitive(self, instance: ResourceInstance, *, is_after: bool) -> Any:
        """Return the mask for one side of a change. What is sensitive on the other side is so on this one too."""
        mask, other = instance.sensitive_before, instance.sensitive_after
        mask, other = (other, mask) if is_after else (mask, other)
        if instance.before is None:
            return mask
        if True in (mask, other):
            return True
        mask, more = mask or {}, self._repeated.sensitive(instance)
        if not instance.is_of_aws:
            more |= {name for name in instance.before if _SECRET_BY_NAME.search(f"{instance.type}.{name}")}
        if other and other != mask:
            more |= {name for name, inner in other.items() if has_mark(inner) and not has_mark(mask.get(name))}
        return mask | dict.fromkeys(more, True)

    def _resource(self, instance: ResourceInstance, given: Json, *, is_after: bool) -> PlannedResource:
        kind, attributes = pulumi_type(instance.type)
        account, region = self.places.account(instance), self.places.region(instance)
        if left_out := self._repeated.stale(instance) | owners_own_grant(instance):
            given = {name: value for name, value in given.items() if name not in left_out}
        values = self._converter.resource(given, attributes, self._sensitive(instance, is_after=is_after))
        its_id = values.pop("id", None)
        if "tagsAll" not in values and ("tags" in values or instance.unknown.get("tags_all")):
            tags = values.get("tags", {})
            values["tagsAll"] = self.places.default_tags(instance) | tags if isinstance(tags, dict) else tags
        inputs = self._inputs(instance, given, attributes, values)
        made_up: Sequence[str] = ()
        is_bare = instance.is_of_aws and "arn" not in values and (not its_id or table.lookup(kind).arn)
        if is_bare or (is_after and instance.unknown and (not its_id or has_mark(instance.unknown))):
            made = self._seed(instance, f"{account}:{region}:{instance.address}")
            made_id, values, made_up = self._reader.placeholders.of(kind, made, account, region, values)
            its_id, made_up = (its_id, ()) if its_id else (made_id, made_up)
        urn = f"{self._stack}::{instance.address}"
        its_id = str(its_id or values.get("arn") or urn)
        sources = self._sources_of_unknown(instance, given, attributes) if is_after and instance.unknown else {}
        named = (self._stack, kind, instance.address, its_id, account, region)
        return PlannedResource(*named, values, urn, inputs, made_up=made_up, depends_on=sources)

    def _seed(self, instance: ResourceInstance, place: str) -> str:
        """Return the text that an instance's placeholders are made from, on either side of its change."""
        if instance not in self._seeds:
            self._reader.seeds[place] += 1
            self._seeds[instance] = f"{place}:{self._reader.seeds[place]}::{instance.name}"
        return self._seeds[instance]

    def _sources_of_unknown(self, instance: ResourceInstance, given: Json, attributes: Attributes) -> Json:
        """Return the resources that each unknown input comes from, so that a waiver lapses when they change."""
        return {
            attributes[name].key: [
                f"{self._stack}::{output.instance.address}"
                for output in self._references.all_of(expression, instance.module)
            ]
            for name, expression in (instance.expressions or {}).items()
            if given.get(name) == UNKNOWN
        }

    def _inputs(self, instance: ResourceInstance, given: Json, attributes: Attributes, values: Json) -> Json:
        """Return the values that the configuration sets, or may set in a dynamic block."""
        expressions, inputs = instance.expressions, dict(values)
        for name, value in given.items():
            attribute = attributes[name]
            if attribute.is_output or (
                attribute.is_computed
                and expressions is not None
                and name not in expressions
                and (attribute.is_list or not isinstance(value, list | dict))
            ):
                inputs.pop(attribute.key, None)
        return inputs
