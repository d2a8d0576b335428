"""Finding the logs that the user named, and reading them in chunks. Nothing seeks, so pipes work."""

import bz2
import gzip
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase, BufferedReader, TextIOWrapper
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from bulkhead.errors import InputError
from bulkhead.files import open_text

STDIN = Path("-")
CHUNK = 2**18  # stays in the processor's cache while the sieve passes over it again and again
MAX_FILES = 100_000

_UNPACKERS: dict[bytes, Callable[[BinaryIO], BufferedIOBase]] = {
    b"\x1f\x8b": lambda raw: gzip.GzipFile(fileobj=raw),
    **{b"BZh%d1AY" % level: bz2.BZ2File for level in range(1, 10)},
    b"\xfd7zXZ": lzma.LZMAFile,
}
_ARCHIVES = {(0, b"\x28\xb5\x2f\xfd"): "zstd", (0, b"PK\x03\x04"): "a zip archive", (257, b"ustar"): "a tar archive"}
# A file with many of these control characters is binary, such as a checkpoint that lies beside the logs.
_CONTROLS = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])


class NotTextError(InputError):
    """A file is an archive or is binary. In a folder it is skipped, and by name it is refused."""


@dataclass(frozen=True)
class LogFile:
    """A file to read, or standard input."""

    path: Path
    named: bool
    """Whether the user named the file itself, and not just its folder."""

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else str(self.path)

    def chunks(self) -> Iterator[bytes]:
        """Yield the content as UTF-8, unpacked if it is compressed."""
        try:
            with ExitStack() as stack:
                if self.path == STDIN and (sys.stdin is None or sys.stdin.isatty()):
                    raise InputError("standard input: nothing is piped in")
                opened = os.fdopen(0, "rb", closefd=False) if self.path == STDIN else self.path.open("rb")
                raw = stack.enter_context(opened)
                start = raw.peek(8)
                unpack = next((unpacker for magic, unpacker in _UNPACKERS.items() if start.startswith(magic)), None)
                text = stack.enter_context(open_text(unpack(raw) if unpack else raw, errors="replace", newline="\n"))
                # After a crash, the blocks of a log that never reached the disk read as runs of NUL.
                yield from (chunk.replace(b"\0", b"") for chunk in self._utf8_chunks(text))
        except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError):
            raise InputError(
                f"{self.name}: its compressed data is damaged or incomplete; copy it again, or pipe in what unpacks"
            ) from None
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror or error}") from None

    def _utf8_chunks(self, text: "TextIOWrapper[BufferedReader]") -> Iterator[bytes]:
        """Return the text's chunks. A file that is UTF-8 already is not decoded, as the sieve works on bytes."""
        if text.encoding != "utf-8":
            return map(str.encode, iter(partial(text.read, CHUNK), ""))
        first = text.buffer.read(CHUNK)
        if kind := next((kind for (offset, magic), kind in _ARCHIVES.items() if first.startswith(magic, offset)), None):
            raise NotTextError(f"{self.name}: it is {kind}; unpack it, and give the logs or their folder")
        if len(first.translate(None, _CONTROLS)) < 0.95 * len(first):
            raise NotTextError(f"{self.name}: it is not text; give the job's output, plain or compressed")
        return chain([first], iter(partial(text.buffer.read, CHUNK), b""))


def find(paths: Iterable[Path]) -> list[LogFile]:
    """List each file once, in the order given. A folder's files are sorted by name."""
    found: dict[str, LogFile] = {}
    for path in paths:
        is_folder = path != STDIN and os.path.isdir(path)  # noqa: PTH112  Path.is_dir raises for a name too long
        for file in _files_under(path) if is_folder else [path]:
            found.setdefault(os.path.realpath(file), LogFile(file, named=not is_folder))
    return list(found.values())


def _files_under(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    files: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += (path for name in names if not name.startswith(".") and (path := Path(parent, name)).is_file())
        if len(files) > MAX_FILES:
            raise InputError(f"{folder}: it holds over {MAX_FILES:,} files; give the folder of one job")
    if not files:
        raise InputError(f"{folder}: the folder holds no files; give the job's logs")
    return sorted(files)
