#!/usr/bin/python3
"""A stand-in for one rank of nccl-tests' all_reduce_perf, which runs on a sandbox host.

It sends nothing. It checks what NCCL would need from this host, and logs whatever is missing as NCCL would.
"""

import os
import resource
import shutil
import socket
import sys
import time
from pathlib import Path


def log(text: str) -> None:
    print(f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {socket.gethostname()}:{os.getpid()}:{os.getpid()} [0] {text}")


def setting(name: str) -> str | None:
    """Return one of NCCL's settings, from the environment, or else the user's file, or else the host's."""
    files = (path for path in (Path.home() / ".nccl.conf", Path("/etc/nccl.conf")) if path.exists())
    lines = (line.partition("=") for path in files for line in path.read_text().splitlines())
    return os.environ.get(name) or next((value for key, _, value in lines if key == name), None)


def startup_error() -> str | None:
    """Return the warning with which NCCL would fail to start on this host, or None."""
    wanted = tuple((setting("NCCL_SOCKET_IFNAME") or "").lstrip("=").split(","))
    if not any(name.startswith(wanted) for _, name in socket.if_nameindex()) and not wanted[0].startswith("^"):
        log(f"NCCL INFO NCCL_SOCKET_IFNAME set by environment to {','.join(wanted)}")
        return "bootstrap.cc:115 NCCL WARN Bootstrap : no socket interface found"
    if shutil.disk_usage("/dev/shm").free < 9637888:
        segment = "/dev/shm/nccl-Zk3u9a (size 9637888)"
        return f"misc/shmutils.cc:132 NCCL WARN Error while creating shared memory segment {segment}, error: No space left on device (28)"  # noqa: E501
    if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < 2**20:
        return "misc/ibvwrap.cc:112 NCCL WARN Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory"
    return None


def main() -> int:
    rank, ranks = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    member = f"comm 0x55d0c0de0000 rank {rank} nranks {ranks} cudaDev 0 nvmlDev 0 busId 10000"
    log("NCCL INFO NCCL version 2.27.7+cuda13.0")
    log(f"NCCL INFO ncclCommInitRank {member} - Init START")
    if error := startup_error():
        log(error)
    elif peer := os.environ.get("PEER_FAILS"):
        log(f"misc/socket.cc:54 NCCL WARN socketProgress: Connection closed by remote peer {peer}<41532>")
    else:
        log(f"NCCL INFO ncclCommInitRank {member} - Init COMPLETE")
        print("# Out of bounds values : 0 OK")
        return 0
    return 3


if __name__ == "__main__":
    sys.exit(main())
