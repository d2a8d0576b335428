"""The main process of a job's unit: `python3 launcher.py SOCKET`.

Every user of a host can read a unit's command line and environment, and the journal keeps them. So the job and its
standard streams come through the socket, and its exit status goes back the same way.
"""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Any

CANARY = "127.255.255.254"
"""An address of the host's own that a confined unit is denied, so that the filter can be seen to work."""
NOT_CONFINED, NOT_FOUND = 126, 127
_PR_SET_CHILD_SUBREAPER = 36


def gap_in_confinement(forbidden: list[str]) -> str | None:
    """Say how this process is not confined, if it is not. systemd silently drops limits that it cannot enforce."""
    if reachable := [path for path in forbidden if os.access(path, os.R_OK)]:
        return f"it could open {reachable[0]}"
    with suppress(PermissionError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((CANARY, 0))
        probe.sendto(b"", probe.getsockname())
        return "it could ask for the instance's credentials"
    return None


def run(job: dict[str, Any], streams: list[int]) -> int:
    """Run the job's command on the given streams, and return its exit status as a shell would."""

    def complain(message: str) -> None:
        os.write(streams[2], f"{message}\n".encode(errors="replace"))

    if job["forbidden"] is not None and (gap := gap_in_confinement(job["forbidden"])):
        advice = "In a sandbox, start the hosts again: `bulkhead down --keep`, and then `bulkhead fleet up`"
        complain(f"the job was not started, as this host's systemd cannot confine it: {gap}. {advice}")
        return NOT_CONFINED
    try:
        stdin, stdout, stderr = streams
        process = subprocess.Popen(
            job["command"], env=job["environment"], stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
        )
    except OSError as error:
        complain(f"{job['command'][0]}: {error.strerror}")
        return NOT_FOUND
    while (ended := os.wait())[0] != process.pid:
        pass
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def main(path: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # The job gets it too, and its status is still to be reported.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with socket.socket(socket.AF_UNIX) as enforcer:
        enforcer.connect(path)
        streams = socket.recv_fds(enforcer, 1, 3)[1]
        with enforcer.makefile("rb") as request:
            status = run(json.load(request), streams)
        for stream in streams:
            os.close(stream)
        with suppress(OSError):
            enforcer.sendall(bytes([status]))
    with suppress(ChildProcessError):  # The unit ends with this process, so it waits for the job's background work.
        while True:
            os.wait()


if __name__ == "__main__":
    main(sys.argv[1])
