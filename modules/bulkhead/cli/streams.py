"""Keep a command running when its output cannot be written, as when the disk is full or the reader has gone."""

import io
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Descriptor(io.FileIO):
    """A file that drops all writes after one has failed, so that reporting the failure cannot fail in its turn."""

    failure: OSError | None = None

    def write(self, content: "ReadableBuffer", /) -> int:
        if self.failure is None:
            try:
                return super().write(content)
            except OSError as error:
                self.failure = error
        return memoryview(content).nbytes


class Streams:
    """Guards stdout and stderr, so that a failed write stops no change halfway. `finish` reports it at the end.

    Ctrl-C, for example, ends a `tee` at once, while the engines still have work to record.
    """

    def __init__(self) -> None:
        self._output: _Descriptor | None = None
        if sys.stdout:
            self._output, sys.stdout = _guarded(sys.stdout)
        if sys.stderr:
            _, sys.stderr = _guarded(sys.stderr)

    @property
    def output_name(self) -> str:
        with suppress(OSError):
            return f"standard output ({Path('/proc/self/fd/1').readlink()})"
        return "standard output"

    def finish(self) -> OSError | None:
        """Write what is left of the result, and return the error if any of it was lost."""
        if self._output is None:
            return None
        with suppress(ValueError):  # The command has closed it.
            sys.stdout.flush()
        return self._output.failure


def _guarded(stream: TextIO) -> tuple[_Descriptor, TextIO]:
    stream.flush()
    descriptor = _Descriptor(stream.fileno(), "w", closefd=False)
    by_line = bool(stream.line_buffering or getattr(stream, "write_through", False))
    return descriptor, io.TextIOWrapper(
        io.BufferedWriter(descriptor), stream.encoding, stream.errors, line_buffering=by_line
    )
