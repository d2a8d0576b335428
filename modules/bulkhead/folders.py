"""Where Bulkhead keeps state and downloads, and where its bundled files are."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    return _chosen("BULKHEAD_HOME") or platformdirs.user_state_path("bulkhead")


def cache() -> Path:
    return _chosen("BULKHEAD_CACHE") or platformdirs.user_cache_path("bulkhead")


def bundled() -> Path:
    """The folder with `Pulumi.yaml` and `stacks/`: package data in a wheel, else the repository's root."""
    package = Path(__file__).resolve().parent
    return package / "data" if (package / "data").is_dir() else package.parents[1]


def _chosen(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().resolve() if value else None
