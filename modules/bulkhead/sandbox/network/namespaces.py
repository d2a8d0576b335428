"""Network namespaces that have no name. Each lasts as long as a descriptor of it, so a crash leaves none behind."""

import ctypes
import os
import resource
import socket
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Self

from bulkhead import processes
from bulkhead.errors import BulkheadError
from bulkhead.sandbox import requirements

_CLONE_NEWNET = 0x40000000
_CURRENT_NAMESPACE = "/proc/thread-self/ns/net"
# A new namespace would inherit these settings from the machine.
_SYSCTLS = {
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/all/send_redirects": 0,
    "ipv4/conf/default/rp_filter": 0,
    "ipv4/conf/default/send_redirects": 0,
}


def _call_libc(function: str, *arguments: int) -> None:
    """Call `setns` or `unshare` in the C library. The `os` module has them only from Python 3.12."""
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(number := ctypes.get_errno(), f"{function}: {os.strerror(number)}")


@contextmanager
def _restoring_namespace() -> Iterator[None]:
    original = os.open(_CURRENT_NAMESPACE, os.O_RDONLY)
    try:
        yield
    finally:
        _call_libc("setns", original, _CLONE_NEWNET)
        os.close(original)


class NetworkNamespace:
    """An open descriptor of a network namespace."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.id = descriptor, os.fstat(descriptor).st_ino

    @classmethod
    def create(cls, *, forwards: bool) -> Self:
        with _restoring_namespace():
            _call_libc("unshare", _CLONE_NEWNET)
            for setting, value in (_SYSCTLS | {"ipv4/ip_forward": int(forwards)}).items():
                Path("/proc/sys/net", setting).write_text(str(value))
            with suppress(FileNotFoundError):
                Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
            return cls(os.open(_CURRENT_NAMESPACE, os.O_RDONLY))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self.descriptor)

    def copy(self) -> "NetworkNamespace":
        return NetworkNamespace(os.dup(self.descriptor))

    @property
    def path(self) -> str:
        """Return a path at which another program can open the namespace."""
        return f"/proc/{os.getpid()}/fd/{self.descriptor}"

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Move this thread into the namespace for a while. Sockets and processes that it creates there stay there."""
        with _restoring_namespace():
            _call_libc("setns", self.descriptor, _CLONE_NEWNET)
            yield

    def socket(self, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        with self.entered():
            return socket.socket(socket.AF_INET, kind, protocol)

    def run(self, command: Sequence[str], text: str = "", *, check: bool = True) -> subprocess.CompletedProcess[bytes]:
        """Run a command in the namespace, with `text` as its input."""
        with self.entered():
            done = processes.run(command, environment={"PATH": requirements.search_path()}, given=text.encode())
        errors = {line for line in done.stderr.splitlines() if not line.startswith(b"Command failed")}
        # A link or a rule that exists already was added by an earlier attempt.
        if check and done.returncode and errors != {b"RTNETLINK answers: File exists"}:
            cause = " ".join(done.stderr.decode(errors="replace").split())[:300]
            raise BulkheadError(f"{command[0]} could not set up the sandbox's network: {cause}")
        return done


@contextmanager
def socket_opener(borrow: Callable[[str], NetworkNamespace]) -> Iterator[Callable[[str, int, int], socket.socket]]:
    """Yield a function that opens a socket in any place. It borrows each namespace once, until the block ends."""
    raise_open_file_limit()
    with ExitStack() as stack:
        namespace_of = cache(lambda place: stack.enter_context(borrow(place)))
        yield lambda place, kind, protocol: namespace_of(place).socket(kind, protocol)


def raise_open_file_limit() -> None:
    """Allow this process as many open files as it may have, because each namespace and each probe takes one."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
