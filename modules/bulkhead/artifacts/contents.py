"""Check what is to be published, and lay it out on this machine as an OCI layout.

An image keeps the digests that it was built with. A file is wrapped in a manifest of its own.
"""

import hashlib
import json
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from bulkhead.artifacts.repository import blobs_of
from bulkhead.artifacts.tools import OciTools, OnBytes
from bulkhead.artifacts.versions import DIGEST, FILE, INDEX, MANIFEST, TITLE, Variant, canonical_json, digest_of
from bulkhead.errors import InputError
from bulkhead.files import write_atomically, writing

MOST_MANIFEST_BYTES = 4 * 2**20
MOST_MANIFESTS = 256

_EMPTY_CONFIG = b"{}"
_CHUNK_BYTES = 2**20
_HOW_TO_BUILD = "make one with `docker buildx build --output type=oci,dest=FILE`"

OpenMember = Callable[[str], IO[bytes] | None]
"""Opens a file of a folder or of an archive by its relative path, or returns None if there is no such file."""


@dataclass(frozen=True)
class PreparedVariant:
    """A variant that is ready to be pushed from `layout`. `size` is that of its blobs."""

    variant: Variant
    source: Path
    layout: Path
    size: int
    platforms: Mapping[str, Mapping[str, Any]]
    """The descriptor of each of an image's platforms, such as linux/arm64. A file has none."""


def prepare(name: str, path: Path, tools: OciTools) -> PreparedVariant:
    """Prepare the variant `name` from an OCI layout, from the tar of one, or from any other file."""
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path}: no such file or folder")
    try:
        with _members_of(path) as open_member:
            if open_member and open_member("oci-layout"):
                return _prepare_image(name, path, open_member, tools)
            if path.is_dir() or (open_member and open_member("manifest.json") and open_member("repositories")):
                kind = "a folder that is no OCI layout" if path.is_dir() else "an image in Docker's old format"
                raise InputError(f"{path} is {kind}; name one file, or for an image {_HOW_TO_BUILD}")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, tarfile.TarError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is a damaged OCI layout ({cause}); {_HOW_TO_BUILD}") from None
    return _prepare_file(name, path, tools)


def write_index(layout: Path, descriptor: Mapping[str, Any]) -> None:
    """Make a folder an OCI layout that holds one manifest."""
    write_atomically(layout / "oci-layout", canonical_json({"imageLayoutVersion": "1.0.0"}))
    index = {"schemaVersion": 2, "mediaType": INDEX, "manifests": [descriptor]}
    write_atomically(layout / "index.json", canonical_json(index))


def wheel_metadata(path: Path) -> bytes:
    """Return a wheel's METADATA file, and refuse a wheel that is damaged."""
    try:
        with zipfile.ZipFile(path) as wheel:
            [name] = (member for member in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", member))
            with wheel.open(name) as stream:
                return stream.read(MOST_MANIFEST_BYTES)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        cause = "it needs one METADATA file" if isinstance(error, ValueError) else error
        raise InputError(f"{path} is a damaged wheel ({cause}); build it again") from None


@contextmanager
def _members_of(path: Path) -> Iterator[OpenMember | None]:
    """Yield a way to open what is in a folder or in an uncompressed tar file, or None for any other file."""
    if path.is_dir():
        yield lambda name: (path / name).open("rb") if (path / name).is_file() else None
        return
    try:
        archive = tarfile.open(path, "r:")  # noqa: SIM115
    except tarfile.ReadError:
        yield None
        return
    with archive:
        members = {member.name.removeprefix("./"): member for member in archive if member.isfile()}
        yield lambda name: archive.extractfile(members[name]) if name in members else None


def _prepare_image(name: str, path: Path, open_member: OpenMember, tools: OciTools) -> PreparedVariant:
    """Check an image and give it a layout of our own, as the tools read only some of the ways in which one is saved."""
    layout = tools.scratch / f"layout-{name}"

    def read(member: str) -> IO[bytes]:
        if not (stream := open_member(member)):
            raise KeyError(member)
        return stream

    def import_blob(digest: str, on_bytes: OnBytes = lambda _: None, bytes_before: int = 0) -> Path:
        """Check a blob against its digest while linking it from a folder, or copying it from an archive."""
        if not (blob := layout / _blob_path(digest)).exists():
            blob.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                blob.symlink_to(path.resolve() / _blob_path(digest))
            with writing(blob), nullcontext() if path.is_dir() else blob.open("wb") as copy:
                if _stream_digest(read(_blob_path(digest)), on_bytes, bytes_before, copy) != digest:
                    cause = f"the bytes of {digest} are not those of that digest"
                    raise InputError(f"{path}: {cause}; build the image again")
        return blob

    roots = {descriptor["digest"]: descriptor for descriptor in _read_json(read("index.json"))["manifests"]}
    if len(roots) != 1:
        cause = f"{path} holds {len(roots)} images, and a variant is one"
        raise InputError(f"{cause}; for several platforms, {_HOW_TO_BUILD}")
    [root] = roots.values()
    blobs, platforms = _walk_image(root, lambda digest: _read_json(import_blob(digest).open("rb")))
    if not platforms:
        raise InputError(f"{path} holds no image for Linux")
    with tools.progress.transfer(f"Checking {name}", sum(blobs.values())) as on_bytes:
        total = 0
        for digest, size in blobs.items():
            import_blob(digest, on_bytes, total)
            total += size
    write_index(layout, _bare_descriptor(root))
    variant = Variant(name, root["digest"], root["mediaType"], root["size"])
    return PreparedVariant(variant, path, layout, total, platforms)


def _walk_image(
    root: Mapping[str, Any], read_document: Callable[[str], dict[str, Any]]
) -> tuple[dict[str, int], dict[str, dict[str, Any]]]:
    """Return the size of each blob under an image's root, and the descriptor of each of its Linux platforms."""
    blobs: dict[str, int] = {}
    platforms = {}
    for count, descriptor in enumerate(waiting := [root]):
        if count == MOST_MANIFESTS:
            raise ValueError(f"it has over {MOST_MANIFESTS} manifests")
        manifest = read_document(descriptor["digest"])
        waiting += manifest.get("manifests") or ()
        blobs |= blobs_of(manifest)
        config = read_document(manifest["config"]["digest"]) if "layers" in manifest else {}
        if config.get("os") == "linux":
            platform = "/".join(filter(None, map(config.get, ("os", "architecture", "variant"))))
            platforms[platform] = _bare_descriptor(descriptor)
    return blobs, platforms


def _prepare_file(name: str, path: Path, tools: OciTools) -> PreparedVariant:
    """Wrap a file in a manifest, as its only layer."""
    if not re.fullmatch(r"[\w+=,@~][\w.+=,@~ ()-]{0,199}", path.name):
        raise InputError(
            f"{path.name!r} would be a poor name for a file on a host; keep to letters, digits and . _ + -"
        )
    if not (size := path.stat().st_size):
        raise InputError(f"{path} is empty")
    if path.suffix == ".whl":
        wheel_metadata(path)
    with tools.progress.transfer(f"Checking {name}", size) as on_bytes:
        digest = _stream_digest(path.open("rb"), on_bytes)
    layer = {"mediaType": "application/octet-stream", "digest": digest, "size": size, "annotations": {TITLE: path.name}}
    config = {
        "mediaType": "application/vnd.oci.empty.v1+json",
        "digest": digest_of(_EMPTY_CONFIG),
        "size": len(_EMPTY_CONFIG),
    }
    manifest = canonical_json(
        {"schemaVersion": 2, "mediaType": MANIFEST, "artifactType": FILE, "config": config, "layers": [layer]}
    )
    variant = Variant(name, digest_of(manifest), MANIFEST, len(manifest), path.name)
    write_index(layout := tools.scratch / f"layout-{name}", variant.descriptor)
    for document in (manifest, _EMPTY_CONFIG):
        write_atomically(layout / _blob_path(digest_of(document)), document)
    if not (blob := layout / _blob_path(digest)).exists():
        blob.symlink_to(path.resolve())
    return PreparedVariant(variant, path, layout, size, {})


def _read_json(stream: IO[bytes]) -> dict[str, Any]:
    with stream:
        if len(text := stream.read(MOST_MANIFEST_BYTES + 1)) > MOST_MANIFEST_BYTES:
            raise ValueError(f"a manifest is over {MOST_MANIFEST_BYTES} bytes")
    return dict(json.loads(text))


def _bare_descriptor(descriptor: Mapping[str, Any]) -> dict[str, Any]:
    return {key: descriptor[key] for key in ("mediaType", "digest", "size")}


def _blob_path(digest: str) -> str:
    if not DIGEST.fullmatch(digest):
        raise ValueError(f"{digest!r} is not a SHA-256 digest")
    return f"blobs/{digest.replace(':', '/')}"


def _stream_digest(stream: IO[bytes], on_bytes: OnBytes, bytes_before: int = 0, copy: IO[bytes] | None = None) -> str:
    """Read a stream to its end, writing it to `copy` if there is one, and return its digest."""
    digest, done = hashlib.sha256(), bytes_before
    with stream:
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk)
            if copy:
                copy.write(chunk)
            on_bytes(done := done + len(chunk))
    return f"sha256:{digest.hexdigest()}"
