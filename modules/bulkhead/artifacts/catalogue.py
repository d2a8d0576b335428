"""List every version in every stage, with the digests that belong to each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from bulkhead.artifacts.pruning import reachable
from bulkhead.artifacts.registry import LabRegistry
from bulkhead.artifacts.repository import Repository, StoredManifest
from bulkhead.artifacts.versions import Version
from bulkhead.spec.names import Stage


@dataclass(frozen=True)
class VersionCopy:
    """A version as one repository has it."""

    version: Version
    stage: Stage
    tenant: str | None
    repository: Repository
    pushed: datetime
    complete: bool
    digests: frozenset[str]
    """The version's own digest, and those of its variants and of their platforms, layers and files."""

    def matches(self, wanted: str) -> bool:
        """Return whether `wanted` is this VERSION, this NAME:VERSION, or one of its digests."""
        return wanted in (self.version.number, f"{self.version.name}:{self.version.number}", *self.digests)


def copies(registry: LabRegistry, names: Sequence[str]) -> Iterator[VersionCopy]:
    """Yield the versions of these artifacts in the order of promotion, and within a stage the oldest first.

    A version that is not complete has the variants that have been published so far.
    """
    for name in names:
        for stage, tenant, repository in registry.all_stages(name):
            yield from _copies_in(repository, stage, tenant)


def _copies_in(repository: Repository, stage: Stage, tenant: str | None) -> Iterator[VersionCopy]:
    manifests = repository.manifests()
    by_number: dict[str, list[tuple[StoredManifest, Version]]] = defaultdict(list)
    for manifest in sorted(manifests.values(), key=lambda manifest: manifest.pushed):
        if manifest.tags and manifest.version:
            by_number[manifest.version.number].append((manifest, manifest.version))
    for tagged in by_number.values():
        complete = [(index, version) for index, version in tagged if index.is_complete_version]
        indexes = complete or tagged
        newest, version = indexes[-1]
        variants = {name: variant for _, part in indexes for name, variant in part.variants.items()}
        parts = (manifests[digest] for digest in reachable([index.digest for index, _ in indexes], manifests))
        digests = frozenset(digest for part in parts if not part.subject for digest in (part.digest, *part.blobs))
        joined = replace(version, variants=variants)
        yield VersionCopy(joined, stage, tenant, repository, newest.pushed, bool(complete), digests)
