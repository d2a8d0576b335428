"""The entry point of every stand-in program.

A rollout starts dozens of these on each host, and starting and ending Python is most of what they cost. So the
launcher turns the garbage collector off while it imports, and a program ends without the interpreter's clean-up.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from .host import ProgramError, SimulatedHost


def run(program: Callable[[SimulatedHost, list[str]], None], arguments: list[str]) -> NoReturn:
    """Run a program on this host, and end the process with its exit status."""
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.umask(0o022)
    status = 0
    try:
        program(SimulatedHost(), arguments)
        _flush()
    except (ProgramError, OSError) as error:
        status = error.status if isinstance(error, ProgramError) else 1
        with suppress(OSError):
            if str(error):
                print(error, file=sys.stderr)
            _flush()
    os._exit(status)


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):  # A stream is None if the caller closed it.
        stream.flush()
