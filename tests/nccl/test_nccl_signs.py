"""One message, and the cause that it should put first. The labels are model-labelled."""

import json
from pathlib import Path

import pytest

from bulkhead.nccl import signs
from bulkhead.nccl.causes import CAUSES

REPOSITORY = Path(__file__).parents[2]
CASES = REPOSITORY.parent / "shared/cases/nccl"
COMPLETION = "net_ib.cc:9 NET/IB : Got completion from peer 10.0.0.2<4000> with"

WARNINGS = {
    "shmutils.cc:7 Error: failed to extend /dev/shm/nccl-x to 4100 bytes": "shared-memory",
    "shmutils.cc:9 Call to open failed: No such file or directory": "shared-memory",
    "shmutils.cc:9 Error while attaching to shared memory segment /dev/shm/nccl- (size 0)": "cumem-host",
    "ibvwrap.cc:2 Call to ibv_reg_mr failed": "locked-memory",
    "ibvwrap.cc:2 Call to ibv_create_cq failed with error Cannot allocate memory": "locked-memory",
    "ibvwrap.cc:2 Call to ibv_reg_mr_iova2 failed with error Bad address": "gpudirect",
    "ibvwrap.cc:2 Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_0:1": "roce-gid",
    "ibvwrap.cc:2 Call to ibv_open_device failed": "rdma-device",
    f"{COMPLETION} error 4, opcode 0, len 0, vendor err 81 (Send)": "acs-iommu",
    f"{COMPLETION} status=IBV_WC_LOC_PROT_ERR(4) opcode=IBV_WC_SEND(0)": "acs-iommu",
    f"{COMPLETION} status=12 opcode=0 len=0 vendor err 129 (Recv) hca mlx5_0": "ib-fabric",
    f"{COMPLETION} status=12 opcode=0 len=0 vendor err 129 (Recv) localGid ::ffff:10.0.0.1": "roce-gid",
    "net_ib.cc:1 NET/IB : mlx5_2:1 Got async event : port error": "ib-fabric",
    "bootstrap.cc:4 Bootstrap : no socket interface found": "interface",
    "socket.cc:4 socketStartConnect: Connect to 172.17.0.1<40> failed : Software caused connection abort": "interface",
    "socket.cc:5 socketPollConnect: Connect to 10.0.0.4<5> returned 113(No route to host)": "interface",
    "socket.h:4 Net : Connect to 10.0.0.4<5> failed : Connection refused": "dead-peer",
    "socket.cc:4 Call to accept failed: Too many open files": "process-limits",
    "nvls.cc:2 Cuda failure 1 'invalid argument'": "fabric-manager",
    "init.cc:2 Cuda failure 802 'system not yet initialized'": "fabric-manager",
    "mnnvl.cc:7 MNNVL (cliqueSize 8) is available but not working on this system": "mnnvl",
    "init.cc:8 Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1b000": "device-assignment",
    "p2p.cc:2 failed to open CUDA IPC handle : 1 invalid argument": "peer-access",
    "xml.cc:3 Could not find real path of /sys/class/pci_bus/0000:01": "topology",
    "net_socket.cc:4 NET/Socket : message truncated : receiving 8 bytes instead of 4": "mismatched-collectives",
    "bootstrap.cc:7 Message truncated : received 256 bytes instead of 4": "version-mismatch",
    "init.cc:2 Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'": "driver-mismatch",
    "enqueue.cc:5 Cuda failure 'named symbol not found'": "nccl-build",
    "alloc.h:1 Cuda failure 2 'out of memory'": "gpu-memory",
    "argcheck.cc:3 Broadcast : invalid root 9 (root should be in the 0..4 range)": "invalid-usage",
    "int reg_mr(void*, size_t):61 NET/OFI Unable to register memory (type = 2) for device 4. RC: -22": "efa",
    "novel.cc:1 Something that no release has said yet": "unknown",
}
OTHERS = {
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB": "gpu-memory",
    "RuntimeError: CUDA error: uncorrectable ECC error encountered": "gpu-fault",
    "RuntimeError: CUDA error: an illegal memory access was encountered": "kernel-fault",
    "RuntimeError: Detected mismatch between collectives on ranks.": "mismatched-collectives",
    "RuntimeError: The server socket has failed to listen on any local network address": "rendezvous",
    "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.": "host-memory",
    "mpirun noticed that process rank 1 with PID 0 on node gpu-0 exited on signal 9 (Killed).": "host-memory",
    "run.sh: line 4: 4242 Killed python train.py": "host-memory",
    "Fatal Python error: Segmentation fault": "dead-peer",
    "[rank1]: KeyError: 'label'": "dead-peer",
    "slurmstepd: error: *** JOB 7 ON gpu-0 CANCELLED AT 2025-03-01T10:00:00 DUE TO TIME LIMIT ***": "job-ended",
    "ncclSystemError: System call (e.g. socket, malloc) or external library call failed": "unknown",
}
HARMLESS = [
    "gpu-0:700:900 [0] misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]",
    "gpu-0:700:900 [0] misc/ibvwrap.cu:61 WARN Failed to open libibverbs.so[.1]",
    "gpu-0:700:900 [0] net_ib.cc:1 NCCL WARN NET/IB : Got async event : client reregistration",
    "gpu-0:700:900 [0] nccl_net_ofi_init:1 NCCL WARN NET/OFI aws-ofi-nccl initialization failed",
    "gpu-0:700:900 [0] NCCL INFO NET/Plugin: Failed to find ncclCollNetPlugin_v8 symbol.",
    "gpu-0:700:900 [0] NCCL INFO Call to connect returned Connection refused, retrying",
    "gpu-0:700:900 [0] NCCL INFO misc/socket.cc:47 -> 3",
    "WARNING 03-01 10:00:00 [ops.py:20] ImportError: no module named flash_attn",
    "[rank0]:[W301 10:00:00.1 ProcessGroupNCCL.cpp:1] Warning: destroy_process_group() was not called before exit",
    "[W301 10:00:00.1 socket.cpp:4] [c10d] The server socket has failed to listen on [::]:29500 (errno: 98).",
    "step 9 | val error 0.12 | MeanSquaredError: 0.3 | timeout=600 | failed_samples 0 | exitcode: 0",
    "MeanAbsoluteError: 0.31",
    "NCCL_ASYNC_ERROR_HANDLING=1 NCCL_DEBUG=WARN NCCL_IB_TIMEOUT=22",
]


@pytest.mark.parametrize(("warning", "cause"), WARNINGS.items())
def test_a_warning_names_its_cause(read, job, warning, cause):
    source, _, text = warning.partition(":")
    line, _, text = text.partition(" ")
    result = read([*job.start(), job.warn(3, text, f"{source}:{line}")])
    assert (result.causes[0].id, result.first_error.line, result.first_error.rank) == (cause, 5, 3)


@pytest.mark.parametrize(("line", "cause"), OTHERS.items())
def test_another_programs_line_names_its_cause(read, job, line, cause):
    result = read([*job.start(), line])
    assert (result.causes[0].id, result.first_error.line) == (cause, 5)


@pytest.mark.parametrize("line", HARMLESS)
def test_a_harmless_line_is_no_error(read, job, line):
    result = read([*job.start(), line])
    assert (result.verdict, result.first_error, result.causes) == ("clean", None, ())


def test_every_cause_is_reachable_and_documented():
    tables = [value for value in vars(signs).values() if isinstance(value, list)]
    assert {cause for table in tables for sign in table for cause in sign.causes} == set(CAUSES)
    manual = (REPOSITORY / "docs/reference/nccl.md").read_text()
    assert [cause for cause in CAUSES if f"`{cause}`" not in manual] == []


@pytest.mark.skipif(not CASES.is_dir(), reason="../shared/cases is absent")
def test_excerpts_from_public_bug_reports(read):
    ours = {
        "shm_too_small": "shared-memory",
        "memlock_limit": "locked-memory",
        "nccl_buffsize_too_large": "buffer-size",
        "roce_gid_index": "roce-gid",
        "iommu_breaks_p2p": "acs-iommu",
        "fabric_manager_restarted": "fabric-manager",
        "socket_ifname_not_found": "interface",
    }
    cases = [case for case in json.loads((CASES / "expected.json").read_text()) if case["cause"] in ours]
    assert cases
    for case in cases:
        causes = read((CASES / case["file"]).read_bytes()).causes
        if case["excerpt_points_to_cause"]:
            assert causes[0].id == ours[case["cause"]], case
        else:
            assert ours[case["cause"]] in [cause.id for cause in causes], case
            assert {cause.confidence for cause in causes} == {"possible"}, case
