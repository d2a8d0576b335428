"""The cache of deployed sandboxes is never stale, never half filled, and never without bound."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bulkhead.app import sandbox_cache
from bulkhead.app.sandbox_cache import MOST_ENTRIES, SandboxCache, deployment_key
from bulkhead.spec import load
from support.commands import REPOSITORY
from support.labs import SMALLEST


def use(root, key="key"):
    """Return the entry's ID, and whether this call had to fill it."""
    filled = []
    with SandboxCache(root).entry(key, filled.append) as entry:
        return entry.id, bool(filled)


def test_of_many_that_ask_at_once_one_fills(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        ids, filled = zip(*pool.map(use, [tmp_path] * 8), strict=True)
    assert (len(set(ids)), sum(filled)) == (1, 1)


def test_what_an_interrupted_fill_left_is_never_used(tmp_path):
    def interrupted(folder):
        (folder / "home").mkdir()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), SandboxCache(tmp_path).entry("key", interrupted):
        pass
    assert use(tmp_path)[1]
    assert not (tmp_path / "key" / "home").exists()


@pytest.mark.parametrize("record", ["", "[]", json.dumps({"format": 99, "id": "newer"})])
def test_an_entry_that_cannot_be_read_is_filled_again(tmp_path, record):
    first, _ = use(tmp_path)
    assert use(tmp_path) == (first, False)
    (tmp_path / "key" / "entry.json").write_text(record)
    second, filled = use(tmp_path)
    assert (filled, second == first) == (True, False)


def test_old_entries_go_unless_they_are_in_use(tmp_path):
    with SandboxCache(tmp_path).entry("held", lambda folder: None):
        for number in range(MOST_ENTRIES * 2):
            use(tmp_path, f"key{number}")
        kept = {path.name for path in tmp_path.iterdir() if path.is_dir()}
    assert {"held", f"key{number}"} <= kept
    assert len(kept) <= MOST_ENTRIES + 1


def test_the_key_follows_the_lab_its_stacks_the_code_and_the_packages(tmp_path, monkeypatch):
    def key():
        return deployment_key(load.load(tmp_path / "bulkhead.yaml"))

    shutil.copytree(REPOSITORY / "stacks", tmp_path / "stacks")
    shutil.copy(REPOSITORY / "Pulumi.yaml", tmp_path)
    (tmp_path / "bulkhead.yaml").write_text(SMALLEST)
    (tmp_path / "package").mkdir()
    monkeypatch.setattr(sandbox_cache, "_PACKAGE", tmp_path / "package")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    keys = [key()]
    (tmp_path / "test_mine.py").touch()
    assert key() == keys[0]
    for name in ("bulkhead.yaml", "stacks/tenant_layer.py", "package/manifest.toml", "moto-99.dist-info"):
        with (tmp_path / name).open("a") as stream:
            stream.write("# An edit\n")
        keys.append(key())
    assert len(set(keys)) == len(keys)
