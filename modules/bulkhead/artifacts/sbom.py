"""Make a variant's software bill of materials with syft, in the CycloneDX format."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bulkhead.artifacts.contents import PreparedVariant, wheel_metadata, write_index
from bulkhead.artifacts.tools import OciTools, ToolError
from bulkhead.artifacts.versions import Version, canonical_json
from bulkhead.errors import BulkheadError
from bulkhead.files import write_atomically
from bulkhead.programs.manifest import SYFT


def scan(content: PreparedVariant, version: Version, tools: OciTools) -> bytes:
    """Return a variant's SBOM. An image's lists what is in any of its platforms."""
    flags = [f"--source-name={version.name}", f"--source-version={version.number}", "--output=cyclonedx-json"]
    try:
        with tempfile.TemporaryDirectory(dir=tools.scratch) as folder:
            scans = [json.loads(tools.run(SYFT, "scan", source, *flags)) for source in _sources(content, Path(folder))]
    except ToolError as error:
        raise BulkheadError(f"could not list what is in {content.source}: {error}") from None
    merged = scans[0]
    for section, identity in (("components", "bom-ref"), ("dependencies", "ref")):
        merged[section] = list({item[identity]: item for bom in scans for item in bom.get(section) or ()}.values())
    return canonical_json(merged).replace(str(tools.scratch).encode(), b"")


def _sources(content: PreparedVariant, folder: Path) -> Iterator[str]:
    """Lay a variant out in `folder` in a form that syft reads, and yield each source for it to scan."""
    if (name := content.variant.file) and name.endswith(".whl"):  # syft knows a wheel only once it is installed.
        write_atomically(folder / f"{name}.dist-info" / "METADATA", wheel_metadata(content.source))
        yield f"dir:{folder}"
    elif name:
        (folder / name).symlink_to(content.source.resolve())
        yield f"file:{folder / name}"
    for number, descriptor in enumerate(content.platforms.values()):  # syft reads only a layout with one image.
        write_index(layout := folder / str(number), descriptor)
        (layout / "blobs").symlink_to(content.layout / "blobs")
        yield f"oci-dir:{layout}"
