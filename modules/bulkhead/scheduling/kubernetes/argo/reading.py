"""The projects and clusters in a folder of manifests, as kustomize renders them."""

import base64
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from bulkhead.errors import BulkheadError
from bulkhead.files import open_text
from bulkhead.scheduling.kubernetes import kubectl, marks
from bulkhead.scheduling.kubernetes.argo.model import ArgoCluster, ArgoProject, ProjectSpec
from bulkhead.scheduling.kubernetes.manifests import PLATFORM, TENANTS

_SECRET_TYPE = "argocd.argoproj.io/secret-type"
# Anything else that has one of these words may make a project or an entry, or change one.
_SUSPECT_WORDS = ("AppProject", _SECRET_TYPE, "globalProjects")
_KINDS_THAT_ONLY_MENTION = ("CustomResourceDefinition", "Role", "ClusterRole")


@dataclass
class ArgoManifests:
    """What a folder of manifests tells Argo CD, and what could not be read or decided."""

    projects: list[ArgoProject] = field(default_factory=list)
    clusters: list[ArgoCluster] = field(default_factory=list)
    repositories: list[tuple[str, str]] = field(default_factory=list)
    """The project that each repository's entry names, and the repository's URL."""
    unread: dict[str, str] = field(default_factory=dict)
    undecided: dict[str, str] = field(default_factory=dict)
    """This and `unread` map the place where a problem arose to its reason."""


def read(folder: Path) -> ArgoManifests:
    """Render `platform/` with kustomize. Read any other file but the tenants' as it is, as it too may be applied."""
    found = ArgoManifests()
    try:
        _add_documents(found, f"{PLATFORM}/", kubectl.run("kustomize", folder.absolute() / PLATFORM))
    except BulkheadError as error:
        found.unread[f"{PLATFORM}/"] = str(error)
    for path in _other_files(folder):
        try:
            with open_text(path) as stream:
                _add_documents(found, str(path.relative_to(folder)), stream)
        except OSError as error:
            found.unread[str(path.relative_to(folder))] = error.strerror or str(error)
    return found


def _other_files(folder: Path) -> Iterator[Path]:
    for parent, inner, files in os.walk(folder):
        skipped = (".git", PLATFORM, TENANTS) if Path(parent) == folder else ()
        inner[:] = sorted(name for name in inner if name not in skipped)
        yield from (
            Path(parent, name) for name in sorted(files) if name.endswith((".yaml", ".yml", ".json", "ization"))
        )


def _add_documents(found: ArgoManifests, origin: str, text: str | TextIO) -> None:
    try:
        for document in YAML(typ="safe").load_all(text):
            _add_document(found, origin, document)
    except (YAMLError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        # The parser's own message could quote a secret.
        line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        found.unread[origin] = f"it has a document that is not valid YAML, or not a valid project or entry{line}"


def _add_document(found: ArgoManifests, origin: str, document: Any) -> None:
    fields = document if isinstance(document, dict) else {}
    kind, metadata = str(fields.get("kind")), fields.get("metadata") or {}
    if kind.endswith("List"):
        for item in fields.get("items") or ():
            _add_document(found, origin, item)
    elif kind == "AppProject":
        spec = ProjectSpec.model_validate(fields.get("spec") or {})
        found.projects.append(
            ArgoProject(origin, str(metadata["name"]), (metadata.get("labels") or {}).get(marks.OWNER, ""), spec)
        )
    elif kind == "Secret":
        _add_secret(found, origin, (metadata.get("labels") or {}).get(_SECRET_TYPE), fields)
    elif kind not in _KINDS_THAT_ONLY_MENTION and (
        word := next((word for word in _SUSPECT_WORDS if word in str(document)), None)
    ):
        what = " ".join(filter(None, [fields.get("kind"), metadata.get("name")])) or "a document"
        found.undecided[f"{origin} {what}"] = f"it mentions {word}, and what comes of that is not in the files"


def _add_secret(found: ArgoManifests, origin: str, kind: str | None, fields: dict[str, Any]) -> None:
    if kind not in ("cluster", "repository"):
        return
    values = {key: base64.b64decode(value).decode() for key, value in (fields.get("data") or {}).items()}
    values |= {key: str(value) for key, value in (fields.get("stringData") or {}).items()}
    if kind == "repository":
        found.repositories.append((values.get("project", ""), values.get("url", "")))
        return
    login = json.loads(values.get("config") or "{}").get("awsAuthConfig") or {}
    namespaces = tuple(filter(None, map(str.strip, values.get("namespaces", "").split(","))))
    server, project = values["server"].rstrip("/"), values.get("project", "")
    found.clusters.append(
        ArgoCluster(origin, values.get("name", ""), server, login.get("clusterName", ""), project, namespaces)
    )
