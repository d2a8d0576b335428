"""Fetching, from a channel on loopback."""

import functools
import hashlib
import io
import json
import tarfile
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from rattler import Subdir

from bulkhead.errors import BulkheadError
from bulkhead.programs import manifest
from bulkhead.programs.fetch import fetch
from bulkhead.programs.manifest import PackagePin, PinnedProgram

SUBDIR, FILE = str(Subdir.current()), "tool-1.0-0.tar.bz2"


@pytest.fixture
def channel(tmp_path, monkeypatch):
    folder = tmp_path / "channel" / SUBDIR
    folder.mkdir(parents=True)
    with tarfile.open(folder / FILE, "w:bz2") as archive:
        entry = tarfile.TarInfo("bin/tool")
        entry.size, entry.mode = 5, 0o755
        archive.addfile(entry, io.BytesIO(b"hello"))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("BULKHEAD_CONDA_CHANNEL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("BULKHEAD_CACHE", str(tmp_path / "cache"))
        yield folder
        server.shutdown()


@pytest.fixture
def tool(channel):
    content = (channel / FILE).read_bytes()
    return PinnedProgram(
        "tool", "tool", "1.0", "bin/tool", {SUBDIR: PackagePin(FILE, len(content), hashlib.sha256(content).hexdigest())}
    )


def leftovers(program):
    return [path.name for path in program.folder.parent.iterdir() if path.suffix != ".lock"]


def test_a_program_is_fetched_once_with_progress(tool, channel):
    seen = []
    fetch(tool, lambda _, received, size: seen.append((received, size)))
    assert tool.path().read_bytes() == b"hello"
    assert seen[-1] == (tool.pins[SUBDIR].size,) * 2
    (channel / FILE).unlink()
    fetch(tool, lambda *_: pytest.fail("it was fetched again"))


def test_other_bytes_are_thrown_away(tool, channel):
    (channel / FILE).write_bytes(b"something else")
    with pytest.raises(BulkheadError, match="SHA-256 checksum"):
        fetch(tool, lambda *_: None)
    assert leftovers(tool) == []


def test_a_failed_download_says_what_to_do_and_the_next_one_works(tool, channel):
    (channel / FILE).rename(channel / "away")
    with pytest.raises(BulkheadError, match=r"could not fetch tool 1\.0: .*404.*run the command again"):
        fetch(tool, lambda *_: None)
    assert leftovers(tool) == []
    (channel / "away").rename(channel / FILE)
    fetch(tool, lambda *_: None)
    assert tool.find()


def test_a_platform_with_no_pin_uses_the_channels_checksum(tool, channel):
    record = {"name": "tool", "version": "1.0", "build": "0", "build_number": 0, "sha256": tool.pins[SUBDIR].sha256}
    (channel / "repodata.json").write_text(json.dumps({"info": {"subdir": SUBDIR}, "packages": {FILE: record}}))
    with pytest.raises(BulkheadError, match=r"has no tool 2\.0"):
        fetch(replace(tool, version="2.0", pins={}), lambda *_: None)
    fetch(replace(tool, pins={}), lambda *_: None)
    assert tool.path().read_bytes() == b"hello"


def test_each_pin_is_of_its_programs_version():
    for program in manifest.programs().values():
        assert program.pins["linux-64"].file.startswith(f"{program.package}-{program.version}-")
