"""A version is one OCI index, which lists its variants by digest. So its own digest stands for every byte of it."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from bulkhead.errors import BulkheadError, InputError

FORMAT_VERSION = 1
MOST_VARIANTS = 64

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
FILE = "application/vnd.bulkhead.file.v1"
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")

# These are the keys of annotations.
TITLE = "org.opencontainers.image.title"
_VERSION = "org.opencontainers.image.version"
_COMMIT = "org.opencontainers.image.revision"
_FORMAT = "bulkhead.format"
_VARIANT = "bulkhead.variant"
_FILE_NAME = "bulkhead.file"


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def canonical_json(document: object) -> bytes:
    """Return JSON whose bytes, and so whose digest, are always the same for the same document."""
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def checked_number(text: str) -> str:
    """Return a version's number, and refuse one that a tag could not hold."""
    if not isinstance(text, str) or len(text) > 64 or not re.fullmatch(r"[0-9A-Za-z]+([.+-][0-9A-Za-z]+)*", text):
        raise InputError(f"{text!r} is not a version; write up to 64 letters and digits, separated by one of . + -")
    return text


def tag_of(number: str, variant: str | None = None) -> str:
    """Return the tag of a complete version, or of one variant that waits for the others."""
    return variant_tag_prefix(number) + variant if variant else number.replace("+", "_")  # A tag cannot hold a plus.


def variant_tag_prefix(number: str) -> str:
    """Return what the tags of a version's single variants begin with."""
    return f"{tag_of(number)}__"


@dataclass(frozen=True)
class Variant:
    """One build of a version, which is an image or a file. The digest, media type and size are its manifest's."""

    name: str
    digest: str
    media_type: str
    size: int
    file: str | None = None
    """The file's name, or None for an image."""

    @property
    def descriptor(self) -> dict[str, Any]:
        """The variant's entry in an OCI index."""
        descriptor = {"mediaType": self.media_type, "digest": self.digest, "size": self.size}
        if not self.file:
            return descriptor | {"annotations": {_VARIANT: self.name}}
        return descriptor | {"annotations": {_VARIANT: self.name, _FILE_NAME: self.file}, "artifactType": FILE}

    @classmethod
    def read(cls, descriptor: Mapping[str, Any]) -> Self:
        if not DIGEST.fullmatch(digest := descriptor["digest"]):
            raise ValueError(digest)
        annotations = descriptor["annotations"]
        name, file = str(annotations[_VARIANT]), annotations.get(_FILE_NAME)
        return cls(name, digest, descriptor["mediaType"], descriptor["size"], file)


@dataclass(frozen=True)
class Version:
    """The variants of an artifact that were built from one commit."""

    name: str
    number: str
    commit: str
    variants: Mapping[str, Variant]

    def __str__(self) -> str:
        return f"{self.name} {self.number}"

    @cached_property
    def index(self) -> bytes:
        """The OCI index. It holds no time, so whoever puts the same variants together gets the same digest."""
        annotations = {_FORMAT: str(FORMAT_VERSION), TITLE: self.name, _VERSION: self.number, _COMMIT: self.commit}
        manifests = [self.variants[name].descriptor for name in sorted(self.variants)]
        return canonical_json(
            {"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests, "annotations": annotations}
        )

    @property
    def digest(self) -> str:
        return digest_of(self.index)

    @classmethod
    def read(cls, manifest: bytes) -> Self | None:
        """Return the version that has this index, or None for any manifest that Bulkhead did not write."""
        try:
            document = json.loads(manifest)
            annotations = document["annotations"]
            if int(annotations[_FORMAT]) > FORMAT_VERSION:
                raise BulkheadError(f"{digest_of(manifest)} was published by a newer Bulkhead; upgrade bulkhead-lab")
            variants = {variant.name: variant for variant in map(Variant.read, document["manifests"])}
            version = cls(str(annotations[TITLE]), str(annotations[_VERSION]), str(annotations[_COMMIT]), variants)
        except (ValueError, KeyError, TypeError, AttributeError):
            return None
        return version if version.index == manifest else None
