"""Fetching a program from conda-forge. It is then in the cache whole and verified, or not there at all."""

import asyncio
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from filelock import FileLock

from bulkhead import folders
from bulkhead.errors import BulkheadError
from bulkhead.programs.manifest import PackagePin, PinnedProgram, programs
from bulkhead.progress import Progress

CHANNEL_VARIABLE = "BULKHEAD_CONDA_CHANNEL"

OnProgress = Callable[[PinnedProgram, int, int], None]
"""A callback that gets the program, the bytes received and the bytes expected."""

_ATTEMPTS = 3
_STALLED_SECONDS = 60


def fetch_missing(names: Iterable[str], progress: Progress) -> None:
    """Fetch each of the named programs that is not in the cache yet."""
    for program in (programs()[name] for name in names):
        if not program.find():
            _fetch_with_progress(program, progress)


def _fetch_with_progress(program: PinnedProgram, progress: Progress) -> None:
    size = next(iter(program.pins.values())).size
    progress.note(f"Fetching {program.name} {program.version} ({max(size / 1e6, 1):.0f} MB)")
    with progress.transfer(program.name, size) as advance:
        fetch(program, lambda _, received, __: advance(received))


def fetch(program: PinnedProgram, on_progress: OnProgress) -> None:
    """Download, verify and unpack a program, unless it is in the cache already."""
    if program.find():
        return
    program.folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{program.folder}.lock"):
        if program.find():  # another command fetched it while we waited
            return
        with drafting(program.folder, f"{program.package} {program.version}") as draft:
            asyncio.run(_install(program, draft, on_progress))


@contextmanager
def drafting(folder: Path, name: str) -> Iterator[Path]:
    """Yield an empty folder beside this one for the time of a fetch, and explain any failure of the fetch."""
    draft = Path(f"{folder}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
    except BulkheadError:
        raise
    except Exception as error:  # rattler's errors have no common base
        cause = re.sub(r"//[^/\s]+@", "//", " ".join(str(error).split())) or type(error).__name__
        raise BulkheadError(
            f"could not fetch {name}: {cause}. Nothing was changed. Check the network and the free space in "
            f"{folder.parent}, or set {CHANNEL_VARIABLE} to a mirror, and run the command again"
        ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def channel_url() -> str:
    """Return the address of conda-forge or of the user's mirror, with a slash at its end."""
    from rattler import Channel

    return Channel(os.environ.get(CHANNEL_VARIABLE) or "conda-forge").base_url


async def download(url: str, archive: Path, pin: PackagePin, on_received: Callable[[int], None]) -> None:
    """Download a package, in a few attempts if need be, and refuse it unless it has the pinned checksum."""
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            digest = await _download(url, archive, on_received)
            break
        except Exception:
            if attempt == _ATTEMPTS:
                raise
            await asyncio.sleep(attempt / 2)
    if digest != pin.sha256:
        raise BulkheadError(
            f"{pin.file} has the SHA-256 checksum {digest}, not {pin.sha256}, so it was thrown away. "
            "Run the command again; if it stays so, your mirror or proxy is changing the file"
        )


async def _install(program: PinnedProgram, draft: Path, on_progress: OnProgress) -> None:
    # rattler is imported only when something is missing, as most commands fetch nothing.
    from rattler import Subdir
    from rattler.package_streaming import extract

    channel, subdir = channel_url(), str(Subdir.current())
    pin = program.pins.get(subdir) or await _look_up(program, channel, subdir)
    archive = draft / pin.file
    await download(f"{channel}{subdir}/{pin.file}", archive, pin, lambda done: on_progress(program, done, pin.size))
    extract(archive, draft / "content")
    shutil.rmtree(program.folder, ignore_errors=True)
    (draft / "content").rename(program.folder)


async def _download(url: str, archive: Path, on_received: Callable[[int], None]) -> str:
    """Download a package, and return its SHA-256 checksum. Fail if the transfer stalls."""
    from rattler import Client
    from rattler.package_streaming import download_to_writer

    with archive.open("wb") as stream:
        writer = _Writer(stream, on_received)
        transfer = asyncio.ensure_future(download_to_writer(Client(), url, writer))
        while not transfer.done():
            before = stream.tell()
            await asyncio.wait([transfer], timeout=_STALLED_SECONDS)
            if not transfer.done() and stream.tell() == before:
                transfer.cancel()
                raise TimeoutError(f"nothing arrived for {_STALLED_SECONDS} seconds")
        transfer.result()
    return writer.digest.hexdigest()


async def _look_up(program: PinnedProgram, channel: str, subdir: str) -> PackagePin:
    """Find the package in the channel's index, for a platform that the manifest has no pin for."""
    from rattler import Gateway, Subdir

    gateway = Gateway(cache_dir=folders.cache() / "index")
    found = await gateway.query(
        [channel], [Subdir.current()], [f"{program.package} =={program.version}"], recursive=False
    )
    for record in sorted((record for records in found for record in records), key=lambda record: -record.build_number):
        if record.sha256:
            return PackagePin(record.file_name, record.size or 0, record.sha256.hex())
    raise BulkheadError(f"conda-forge has no {program.package} {program.version} for {subdir}; use Linux on x86-64")


@dataclass
class _Writer:
    stream: IO[bytes]
    on_received: Callable[[int], None]
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    def write(self, chunk: bytes) -> None:
        self.stream.write(chunk)
        self.digest.update(chunk)
        self.on_received(self.stream.tell())
