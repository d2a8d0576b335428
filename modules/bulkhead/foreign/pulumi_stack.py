"""Turn the resources of one preview or state into planned resources, before and after the change."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from bulkhead.deploy import property_values
from bulkhead.deploy.provider_config import with_default_tags
from bulkhead.deploy.state import SECRET_MARK, SECRET_SIGNATURE, Resource, is_cloud_resource, resource_name, short_type
from bulkhead.estate import placeholders
from bulkhead.estate.secrets import Secrets, has_unknown
from bulkhead.foreign import pulumi_links
from bulkhead.foreign.pulumi_files import StackFile, Transition
from bulkhead.foreign.pulumi_providers import StackProviders
from bulkhead.services import table
from bulkhead.services.base.planned import UNKNOWN, PlannedResource


@dataclass
class StackContents:
    """The resources of one stack. One that does not change is the same object in both lists."""

    before: list[PlannedResource] = field(default_factory=list)
    after: list[PlannedResource] = field(default_factory=list)
    exports: dict[str, dict[str, Any]] = field(default_factory=dict)
    """A state's outputs are here, by PROJECT/STACK, in the form in which a program under mocks takes them."""
    default_profile: str | None = None
    """If some resources are in the default account, this is the profile that leads there, or an empty text."""


def read(file: StackFile, default_account: str, secrets: Secrets, namespace: str) -> StackContents:
    """Return the resources of a file, with tokens for their secrets. `namespace` sets its made-up IDs apart."""
    return _StackReader(file, default_account, secrets, namespace).contents()


class _StackReader:
    def __init__(self, file: StackFile, default_account: str, secrets: Secrets, namespace: str) -> None:
        self._file, self._stack, self._secrets = file, str(file.path), secrets
        olds = [transition.old for transition in file.transitions if transition.old]
        news = [transition.new for transition in file.transitions if transition.new]
        self._before = StackProviders(olds, olds, file.config, default_account)
        self._after = self._before if file.steps is None else StackProviders(news, olds, file.config, default_account)
        self._placeholders = placeholders.Placeholders(namespace)
        self._created: dict[str, PlannedResource] = {}
        self._existing = {
            transition.new["urn"] for transition in file.transitions if transition.new and transition.deployed
        }
        self._policy_set_apart = _given_a_policy([*olds, *news])
        self._found = StackContents()

    def contents(self) -> StackContents:
        for transition in self._file.transitions:
            state = transition.new or transition.old or {}
            if state["type"] == "pulumi:pulumi:Stack" and self._file.steps is None:
                self._found.exports = _exports(state)
            elif is_cloud_resource(state["type"], state):  # The children of every component are in the file.
                self._take(transition)
        return self._found

    def _take(self, transition: Transition) -> None:
        old, new = transition.old, transition.new
        if old:
            self._found.before.append(self._planned(old, old, self._before))
        if transition.is_same and old:
            self._found.after.append(self._found.before[-1])
        elif new:
            self._found.after.append(self._planned(new, transition.deployed, self._after))
            if not transition.deployed:
                self._created[new["urn"]] = self._found.after[-1]

    def _planned(self, state: Resource, deployed: Resource | None, providers: StackProviders) -> PlannedResource:
        kind, urn, scope = short_type(state["type"]), state["urn"], providers.of(state)
        if scope.is_ambient:
            self._found.default_profile = providers.profile
        serialised = state.get("inputs") or {}
        given = property_values.plain(serialised, self._secrets.hide)
        dependencies = state.get("propertyDependencies") or {}
        depends_on = {key: list(map(str, urns)) for key, urns in dependencies.items() if urns}
        if self._created:
            self._link(kind, given, depends_on)
        if state["type"].startswith("aws:") and "tagsAll" not in given:
            given = with_default_tags(given, scope)
        outputs = (deployed or {}).get("outputs") or {}
        named_region = given.get("region") or outputs.get("region") if scope.account else None
        place = (scope.account, named_region if isinstance(named_region, str) else scope.region)
        is_looked_up, its_id = bool(state.get("external")), property_values.revealed((deployed or {}).get("id") or "")
        if is_looked_up and not outputs:
            values = placeholders.of_existing(kind, its_id, *place, given)
        elif deployed and its_id:
            values = self._deployed_values(kind, state, deployed, place, given)
        else:
            its_id, values, _ = self._placeholders.of(kind, urn, *place, given)
        # What the provider adds, such as a random name, is not the program's, and would make a waiver lapse.
        added = serialised.get("__defaults")
        return PlannedResource(
            self._stack,
            kind,
            resource_name(urn),
            its_id,
            *place,
            values,
            urn,
            {key: value for key, value in given.items() if key not in added} if added else given,
            depends_on=depends_on,
            protected=bool(state.get("protect")),
            retained=bool(state.get("retainOnDelete")),
            existing=is_looked_up,
            is_only_an_id=is_looked_up and not outputs,
        )

    def _link(self, kind: str, inputs: dict[str, Any], depends_on: dict[str, list[str]]) -> None:
        for key, urns in depends_on.items():
            sources = [self._created.get(urn) for urn in dict.fromkeys(urns) if urn not in self._existing]
            if sources and all(sources) and has_unknown(inputs.get(key, "")):
                pulumi_links.link(kind, inputs, key, list(filter(None, sources)))

    def _deployed_values(
        self, kind: str, state: Resource, deployed: Resource, place: tuple[str, str], given: dict[str, Any]
    ) -> dict[str, Any]:
        """Return a resource's inputs, with the outputs that a plan would make up and the other plain ones.

        Outputs are as old as the resource's last update. So rules, routes and policies that other resources manage are
        left out of them, and so is an input that the change removes.
        """
        outputs, former = deployed.get("outputs") or {}, deployed.get("inputs")
        needs_more = table.lookup(kind).outputs or "arn" not in outputs
        made_up = self._placeholders.of(kind, state["urn"], *place, given)[1] if needs_more else {}
        stale = {*(former or ()), *(["policy"] if state["urn"] in self._policy_set_apart else ())}
        wanted = {
            key: value
            for key, value in outputs.items()
            if (key in given and isinstance(value, dict))
            or (key not in stale and (key in made_up or not former or _is_plain(value)))
        }
        real: dict[str, Any] = _without_blanks(property_values.plain(wanted, self._secrets.hide))
        # A block such as a cluster's vpcConfig has both what the program gave and what AWS has added.
        blocks = {
            key: _added_by_aws(real[key], (former or {}).get(key)) | value
            for key, value in given.items()
            if placeholders.are_blocks(value, real.get(key))
        }
        return made_up | real | given | blocks


def _is_plain(value: Any) -> bool:
    return SECRET_MARK in value if isinstance(value, dict) else not isinstance(value, list)


def _without_blanks(value: Any) -> Any:
    """Return a value without the empty texts by which the provider reports what is not set."""
    if isinstance(value, dict):
        return {key: _without_blanks(member) for key, member in value.items() if member != ""}
    return list(map(_without_blanks, value)) if isinstance(value, list) else value


def _added_by_aws(block: dict[str, Any], former: Any) -> dict[str, Any]:
    return {key: value for key, value in block.items() if not isinstance(former, dict) or key not in former}


def _given_a_policy(states: Iterable[Resource]) -> set[str]:
    """Return the URNs of the resources whose policy is a resource of its own, as a queue's is a QueuePolicy."""
    return {
        urn
        for state in states
        if state["type"].endswith("Policy")
        for key, urns in (state.get("propertyDependencies") or {}).items()
        if key != "policy"
        for urn in urns or ()
    }


def _exports(stack: Resource) -> dict[str, dict[str, Any]]:
    name, project = stack["urn"].removeprefix("urn:pulumi:").split("::")[:2]
    outputs = stack.get("outputs") or {}
    return {f"{project}/{name}": property_values.plain(outputs, _as_the_sdk_marks)}


def _as_the_sdk_marks(secret: Any) -> Any:
    return secret if secret == UNKNOWN else {SECRET_MARK: SECRET_SIGNATURE, "value": secret}
