"""The one way to open a user's text file, and the one way to write a file atomically."""

import codecs
import fcntl
import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The mark of UTF-32 LE begins with that of UTF-16 LE, so it comes first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


def open_text(
    source: Path | bytes | io.BufferedIOBase, *, errors: str = "strict", newline: str | None = None
) -> "io.TextIOWrapper[io.BufferedReader]":
    """Open a user's file as text, in the encoding that its byte-order mark names, and otherwise as UTF-8.

    `source` is a path, the file's content, or a binary stream, which may be a pipe. The mark is skipped. `errors` and
    `newline` mean what they do for `open`, so by default reading raises `UnicodeDecodeError` at an invalid byte.
    """
    if isinstance(source, Path):
        source = source.open("rb")
    buffer: io.BufferedReader = io.BufferedReader(io.BytesIO(source) if isinstance(source, bytes) else source)
    start = buffer.peek(4)
    mark, encoding = next((entry for entry in _BYTE_ORDER_MARKS if start.startswith(entry[0])), (b"", "utf-8"))
    buffer.read(len(mark))
    return io.TextIOWrapper(buffer, encoding, errors, newline)


@contextmanager
def writing(path: Path, *, overriding: bool = False) -> Iterator[None]:
    """Name `path` in an error from the system. By itself, a write to a full disk names no file.

    An error that names a file already keeps that name, unless `overriding`.
    """
    try:
        yield
    except OSError as error:
        if error.errno is not None and (error.filename is None or overriding):
            error.filename, error.filename2 = str(path), None
        raise


def write_atomically(path: Path, content: str | bytes, *, mode: int = 0o600) -> None:
    """Write a file so that a reader sees the old content or the new, even after a crash."""
    with _drafted(path, content, mode) as draft:
        draft.replace(path)


def replace_if_unchanged(path: Path, expected: bytes | None, content: bytes, *, mode: int) -> bool:
    """Write atomically if the file still holds `expected`, which is None for no file. Return whether it did.

    Bulkhead's processes take turns. An editor takes no lock, so the comparison comes last, just before the rename.
    """
    with _drafted(path, content, mode) as draft, _locked(path.parent):
        if read_if_present(path) != expected:
            return False
        draft.replace(path)
    return True


def read_if_present(path: Path) -> bytes | None:
    """Return the file's content, or None if there is no such file."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


@contextmanager
def _drafted(path: Path, content: str | bytes, mode: int) -> Iterator[Path]:
    """Yield a finished copy of the content beside `path`. Errors name `path`, and not the copy."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path, overriding=True):
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(content.encode() if isinstance(content, str) else content)
                stream.flush()
                os.fchmod(descriptor, mode)
                os.fsync(descriptor)
            yield Path(draft)
        finally:
            Path(draft).unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder itself: a rename replaces the file, and a lock file would litter the user's repository."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
