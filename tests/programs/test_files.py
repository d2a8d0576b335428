"""A user's text file opens by its byte-order mark, and otherwise as UTF-8."""

import io
from pathlib import Path

import pytest

from bulkhead.files import open_text

TEXT = "name: café\nregion: 東京\n"


class Trickle(io.RawIOBase):
    """A pipe whose writer sends one byte at a time."""

    def __init__(self, content: bytes) -> None:
        self._content = io.BytesIO(content)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer) -> int:
        return self._content.readinto(memoryview(buffer)[:1])


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"))],
)
def test_a_path_content_and_a_pipe_give_the_same_text(tmp_path: Path, mark: str, encoding: str) -> None:
    content = (mark + TEXT.replace("\n", "\r\n")).encode(encoding)
    (path := tmp_path / "file").write_bytes(content)
    for source in (path, content, io.BufferedReader(Trickle(content))):
        with open_text(source) as stream:
            assert (stream.read(), stream.encoding) == (TEXT, encoding)


def test_no_other_encoding_is_guessed() -> None:
    content = "café".encode("cp1252")
    with pytest.raises(UnicodeDecodeError):
        open_text(content).read()
    assert open_text(content, errors="replace").read() == "caf\ufffd"
