"""Argo CD's projects and clusters, and what a project lets through."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

from bulkhead.scheduling.kubernetes.argo import patterns
from bulkhead.scheduling.kubernetes.argo.patterns import is_denial, matches


class ArgoDestination(BaseModel):
    """One rule of a project's `destinations`, whose fields are patterns."""

    model_config = ConfigDict(frozen=True)

    name: str = ""
    server: str = ""
    namespace: str = ""

    def __str__(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self.model_dump().items() if value)

    def covers(self, cluster: "ArgoCluster") -> bool:
        """Return whether the name or the server matches. So `name: "!b"` beside `server: "*"` keeps nothing out."""
        return self._by_name(cluster) or matches(self.server, cluster.server)

    def allows(self, cluster: "ArgoCluster", namespace: str) -> bool:
        return self.covers(cluster) and matches(self.namespace, namespace)

    def denies(self, cluster: "ArgoCluster", namespace: str) -> bool:
        if self.allows(cluster, namespace):
            return False
        by_server, by_namespace = matches(self.server, cluster.server), matches(self.namespace, namespace)
        return (
            (is_denial(self.name) and not self._by_name(cluster))
            or (is_denial(self.server) and not by_server and by_namespace)
            or (is_denial(self.namespace) and not by_namespace and by_server)
        )

    def denies_every_namespace(self, cluster: "ArgoCluster") -> bool:
        whatever = self.namespace in ("*", "!*") or (is_denial(self.name) and not self.covers(cluster))
        return whatever and self.denies(cluster, "default")

    def _by_name(self, cluster: "ArgoCluster") -> bool:
        return bool(cluster.name) and matches(self.name, cluster.name)


class ProjectSpec(BaseModel):
    """The fields of an AppProject that decide where it may deploy, and from where."""

    destinations: list[ArgoDestination] | None = None
    sources: list[str] | None = Field(None, alias="sourceRepos")
    only_scoped_clusters: bool | None = Field(None, alias="permitOnlyProjectScopedClusters")


@dataclass(frozen=True)
class ArgoCluster:
    """A cluster's entry in Argo CD. `origin` is the file or folder that it was read from."""

    origin: str
    name: str
    server: str
    eks_name: str = ""
    """The EKS cluster that the entry logs in to. A token opens only that one, whatever the entry is called."""
    project: str = ""
    namespaces: tuple[str, ...] = ()


@dataclass(frozen=True)
class ArgoProject:
    """An AppProject. `origin` is the file or folder that it was read from."""

    origin: str
    name: str
    label: str
    """The owner that the project's label names, if it has one."""
    spec: ProjectSpec

    def destinations(self, cluster: ArgoCluster) -> list[ArgoDestination]:
        """Return the rules that apply to a cluster. An entry that names the project counts, listed or not."""
        if cluster.project != self.name:
            return [] if self.spec.only_scoped_clusters else self.spec.destinations or []
        scoped = [
            ArgoDestination(server=cluster.server, namespace=namespace) for namespace in cluster.namespaces or ("*",)
        ]
        return [*(self.spec.destinations or ()), *scoped]

    def allowed_destination(self, cluster: ArgoCluster) -> tuple[ArgoDestination, str] | None:
        """Return a rule that allows the cluster and a namespace that no rule denies, if there are such."""
        rules = self.destinations(cluster)
        for namespace in (*cluster.namespaces, *(patterns.example(rule.namespace) for rule in rules), "default"):
            if not is_denial(namespace) and not any(rule.denies(cluster, namespace) for rule in rules):
                for rule in (rule for rule in rules if rule.allows(cluster, namespace)):
                    return rule, namespace
        return None

    def cannot_reach(self, cluster: ArgoCluster) -> bool:
        """Return whether the project certainly cannot deploy to the cluster.

        If this is false and no destination is allowed either, the answer depends on how namespace patterns overlap.
        """
        rules = self.destinations(cluster)
        return not any(rule.covers(cluster) for rule in rules) or any(
            rule.denies_every_namespace(cluster) for rule in rules
        )

    def allowing_source(self, repository: str) -> str | None:
        """Return the source pattern that allows a repository, if no other denies it."""
        url = patterns.repository(repository)
        verdicts = {source: matches(patterns.repository(source), url, "/") for source in self.spec.sources or ()}
        if any(is_denial(source) and not matched for source, matched in verdicts.items()):
            return None
        return next((source for source, matched in verdicts.items() if matched), None)
