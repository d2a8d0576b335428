"""Read and write OpenPGP public keys (RFC 4880). A minimal host has gpgv but no gpg, which could list them."""

import base64
import hashlib
import re
import textwrap
from collections.abc import Iterator

_BEGIN, _END = "-----BEGIN PGP PUBLIC KEY BLOCK-----", "-----END PGP PUBLIC KEY BLOCK-----"
_PUBLIC_KEY, _SECRET_KEY = 6, 5


def dearmor(content: bytes) -> bytes:
    """Return the packets of a key file, whether or not it is ASCII-armoured."""
    if content[:1] >= b"\x80":
        return content
    blocks = re.findall(f"{_BEGIN}(.*?){_END}", content.decode(errors="replace"), re.DOTALL)
    bodies = ("".join(re.findall(r"(?m)^[A-Za-z0-9+/]+=*(?=\s*$)", block)) for block in blocks)
    return b"".join(map(base64.b64decode, bodies))


def armor(packets: bytes) -> bytes:
    lines = textwrap.wrap(base64.b64encode(packets).decode(), 64)
    return "\n".join([_BEGIN, "", *lines, f"={base64.b64encode(_crc24(packets)).decode()}", _END, ""]).encode()


def fingerprints(content: bytes) -> set[str]:
    """Return the fingerprint of each primary key in a key file. A file that cannot be read whole has none."""
    try:
        keys = [body for tag, body in _packets(dearmor(content)) if tag in (_PUBLIC_KEY, _SECRET_KEY)]
        return {hashlib.sha1(b"\x99" + len(key).to_bytes(2, "big") + key).hexdigest().upper() for key in keys}
    except (ValueError, IndexError, OverflowError):
        return set()


def _packets(data: bytes) -> Iterator[tuple[int, bytes]]:
    while data:
        if data[0] < 0x80 or data[0] & 0x43 == 3 or (data[0] & 0x40 and 224 <= data[1] < 255):
            raise ValueError("a key's packets have a definite length")
        if not data[0] & 0x40:  # The packet has the old format.
            tag, start = data[0] >> 2 & 0x0F, 1 + (1 << (data[0] & 3))
            length = int.from_bytes(data[1:start], "big")
        elif data[1] < 192:
            tag, start, length = data[0] & 0x3F, 2, data[1]
        elif data[1] < 224:
            tag, start, length = data[0] & 0x3F, 3, (data[1] - 192 << 8) + data[2] + 192
        else:
            tag, start, length = data[0] & 0x3F, 6, int.from_bytes(data[2:6], "big")
        if start + length > len(data):
            raise ValueError("a packet is truncated")
        yield tag, data[start : start + length]
        data = data[start + length :]


def _crc24(data: bytes) -> bytes:
    crc = 0xB704CE
    for byte in data:
        crc ^= byte << 16
        for _ in range(8):
            crc = crc << 1 ^ (0x1864CFB if crc & 0x800000 else 0)
    return crc.to_bytes(3, "big")
