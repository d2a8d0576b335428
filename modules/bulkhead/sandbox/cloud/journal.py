"""The calls since the cloud was last saved whole. A server that starts after a kill carries them out again.

The file is one line of JSON, with the format's version and the digest of the saved cloud that it follows, and then each
entry: its length, its CRC-32 and a pickle of its fields.
"""

import json
import logging
import os
import pickle
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bulkhead.errors import BulkheadError
from bulkhead.files import writing
from bulkhead.sandbox.cloud.registry.front import Image

FORMAT_VERSION = 1

_FRAME = struct.Struct(">QI")

log = logging.getLogger(__name__)


@dataclass
class JournalEntry:
    """One call, with all that is needed to carry it out again."""

    environ: dict[str, Any]
    """The plain values of the request's WSGI environment."""
    body: bytes
    seed: bytes
    time: float
    enforcing: bool
    login: tuple[str, str] | None = None
    """The caller's key and session token, if this is a request to the registry."""
    image: Image | None = None
    """The image that it added, if this is a request to the registry."""
    status: int = 0
    checksum: int = 0
    """The CRC-32 of the answer's body, which a replay must give again."""


class CallJournal:
    """The open journal file.

    `is_whole` is false while it lacks a call, as after a full disk. It then takes no more until it starts over.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self.entries = 0
        self.is_whole = False
        """False while it lacks a call, as after a full disk. It then takes no more until it starts over."""

    def read(self, follows: str) -> Iterator[JournalEntry]:
        """Yield the entries that follow the saved cloud with this digest. New ones are then appended after the last."""
        with self._path.open("rb") as stream:
            if not self._is_headed(stream.readline(), follows):
                self.start_over(follows)
                return
            self.entries = 0
            end, size = stream.tell(), self._path.stat().st_size
            while len(frame := stream.read(_FRAME.size)) == _FRAME.size:
                length, checksum = _FRAME.unpack(frame)
                if not 0 < length <= size or zlib.crc32(content := stream.read(length)) != checksum:
                    break
                end, self.entries = stream.tell(), self.entries + 1
                yield JournalEntry(**pickle.loads(content))
        if end < size:
            log.warning("%s ends with %d bytes of a call that was never answered", self._path, size - end)
            os.ftruncate(self._file, end)
        self.is_whole = True

    def start_over(self, follows: str) -> None:
        """Empty the journal, which from here on follows the saved cloud with this digest."""
        self.is_whole = False
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # The saved cloud's new name must outlast a power cut before these entries go.
        finally:
            os.close(folder)
        os.ftruncate(self._file, 0)
        self.entries, self.is_whole = 0, True
        self._write(json.dumps({"format": FORMAT_VERSION, "follows": follows}).encode() + b"\n")

    def append(self, entry: JournalEntry) -> None:
        """Append an entry. A failure to write it shows in `is_whole`."""
        self.entries += 1
        content = pickle.dumps(vars(entry))
        self._write(_FRAME.pack(len(content), zlib.crc32(content)))
        self._write(content)

    def sync(self) -> None:
        with writing(self._path):
            os.fsync(self._file)

    def _write(self, content: bytes) -> None:
        rest = memoryview(content)
        try:
            while self.is_whole and rest:
                rest = rest[os.write(self._file, rest) :]
        except OSError as error:
            log.error("could not write %s: %s", self._path, error.strerror)
            self.is_whole = False

    def _is_headed(self, line: bytes, follows: str) -> bool:
        try:
            header = json.loads(line)
        except ValueError:  # The file is empty, or was being rewritten.
            return False
        if header["format"] > FORMAT_VERSION:
            raise BulkheadError(f"{self._path} was written by a newer Bulkhead; upgrade bulkhead-lab")
        return line.endswith(b"\n") and bool(header["follows"] == follows)
