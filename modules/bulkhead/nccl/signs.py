"""What a message means. The first sign that matches wins, so particular signs come before general ones."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache


class SignRole(Enum):
    """The part that a message plays in a failure."""

    FAULT = auto()  # something went wrong in this process
    UNANSWERED = auto()  # the network gave up: a fault, unless the peer had died
    DEATH = auto()  # a process was killed. Whoever reports that does so late
    EXCEPTION = auto()  # the application raised an exception, and may have caught it
    DOUBTFUL = auto()  # a warning that NCCL may have got past
    VAGUE = auto()  # something failed, and the reason is elsewhere
    WAITED = auto()  # the process timed out, or lost a peer
    BYSTANDER = auto()  # the process was told to stop
    HARMLESS = auto()  # its causes are hints, should something else fail


@dataclass(frozen=True, eq=False)
class Sign:
    """A pattern of message, with what it suggests."""

    role: SignRole
    pattern: re.Pattern[str]
    causes: tuple[str, ...]  # likeliest first
    is_specific: bool  # the message by itself makes the first cause likely


def _signs(role: SignRole, *rows: tuple[str, str]) -> list[Sign]:
    """Make signs from rows of a pattern and its causes' IDs. An exclamation mark makes a sign specific."""
    return [Sign(role, re.compile(text), tuple(ids.replace("!", "").split()), "!" in ids) for text, ids in rows]


_CUDA = r"(?:Cuda failure|CUDA (?:failure|error)|cudaError)\b.{0,60}?"
_COMPLETION = r"Got completion .{0,160}?(?:error |status[= ](?:IBV_WC_\w+\()?)"
_SIGNAL = (  # as torchrun, DeepSpeed, Slurm, mpirun and Python's multiprocessing report it
    r"(?:exit ?code ?[:=]? ?|return code = |exit status )(?:-{0}|{1})\b"
    r"|(?:[Ss]ignal:? {0} \((?:SIG|[A-Z][a-z])|exited on signal {0}\b|(?:with|by) signal (?:SIG{2}|{0}\b))"
)
_GLOO = r"(?:\bgloo/\S+:\d+\]|Gloo connectFullMesh)"
_GLOO_CONNECT = rf"{_GLOO}(?=.*(?:onnection refused|unreachable|No route to|onnect timeout|timed out))"
_GLOO_ADDRESS = r".*(?:onnect |timeout |remote=|local=)\["
# A row of nccl-tests: the type, operation and root, then the time, two bandwidths and the wrong values, twice over.
RESULT_ROW = r"\d (?:u?int\d+|half|b?float\d*|double|f8e\w+) (?:[a-z]+ )?(?:-?\d+ )?"
_TIMING = r"[\d.]+(?:e\+\d+)? \d+\.\d+ \d+\.\d+ "
_WRONG_COUNT = r"(?:[1-9]\d*|[1-9][\d.]*e\+\d+)(?: |$)"


def _signal(number: int, name: str) -> str:
    return _SIGNAL.format(number, 128 + number, name)


# Only NCCL's warnings are matched against these, before anything else.
_WARNINGS = [
    *_signs(
        SignRole.HARMLESS,
        (r"Failed to open libibverbs|NET/IB ?: No device found", "rdma-device"),
        (r"NET/OFI .{0,40}(?:initialization failed|Only EFA provider|No eligible providers|optimal provider)", "efa"),
        (r"Could not find a path for pattern|Could not enable P2P between", "topology"),
        (r"wrong magic|async (?:error )?event.{0,40}(?:client reregistration|port active|communication estab)", ""),
        (r"(?i)(?:NET|TUNER|PROFILER|ENV)/Plugin|libnccl-(?:net|tuner|profiler)|Failed to open lib(?:mlx5|gdrapi)", ""),
        (r"async (?:\w+ )?event.{0,40}GID table change", "roce-gid"),
        (r"[Rr]etrying|[Ff]alling back", ""),
    ),
    *_signs(
        SignRole.FAULT,
        (rf"nvls\.cc.*{_CUDA}out of memory", "gpu-memory! fabric-manager"),
        (r"nvls\.cc:\d+ .*(?:Cuda|CUDA) (?:failure|error)", "fabric-manager! driver-mismatch"),
        (
            rf"(?:shm\.cc|alloc\.h|cudawrap\.cc).*{_CUDA}(?:invalid argument|not permitted)",
            "cumem-host driver-mismatch",
        ),
        (r"(?:shm\.h|shmutils\.cc):\d+ .*Call to (?!.*open files)", "shared-memory!"),
        (r"[Ii]ncompatible (?:devices|link)|link type.*(?:differ|incompatible)|link_layer", "rdma-device!"),
        (r"Message truncated", "version-mismatch mismatched-collectives nccl-bug"),
        (
            r"Could not find (?:NET|GPU)|No (?:transport|GPU|NIC) found|does not (?:contain|loop back)",
            "topology nccl-bug",
        ),
        (r"invalid (?:root|type|reduction operation)|argument is NULL|not a valid pointer", "invalid-usage!"),
        (r"MNNVL.*(?:not working|not supported)|(?i:imex).*(?:fail|not )", "mnnvl!"),
        (r"network \w+ not found|initialize any NET plugin", "rdma-device efa interface"),
        (r"P2P is disabled between NVLINK connected", "gpu-fault fabric-manager"),
    ),
]

_ANYWHERE = [
    *_signs(
        SignRole.HARMLESS,
        (r"Unable to resolve hostname to a \(local\) address|failed to connect, willRetry=1", "interface"),
    ),
    *_signs(
        SignRole.FAULT,
        # nccl-tests
        (r"Out of bounds values ?: (?:[1-9]|\d+ FAILED)", "wrong-results! acs-iommu gpu-fault nccl-bug"),
        (rf"{RESULT_ROW}(?:{_TIMING}\S+ )?{_TIMING}{_WRONG_COUNT}", "wrong-results! acs-iommu gpu-fault nccl-bug"),
        (r"Avg bus bandwidth ?: \S+ FAILED", "low-bandwidth! gpudirect acs-iommu"),
        # Gloo, which PyTorch uses for tensors on the CPU and beside NCCL
        (rf"{_GLOO_CONNECT}{_GLOO_ADDRESS}(?:127\.0\.1\.|172\.17\.|192\.168\.122\.|169\.254\.|fe80:)", "interface!"),
        (rf"{_GLOO}.*(?:Unable to find (?:address|interface) for|ss_family|[Aa]ddress family)", "interface!"),
        (rf"{_GLOO}.*(?:No route to host|is unreachable)", "interface! firewall"),
        (r"gloo/transport/tcp/device\.cc.*rv == 0|unsupported gloo device", "interface"),
        (rf"{_GLOO}.*(?:op\.preamble\.length <= op\.nbytes|Received data size)", "mismatched-collectives!"),
        (rf"{_GLOO}.*op\.(?:nread|preamble)", "mismatched-collectives version-mismatch"),
        # Shared memory and limits
        (r"Too many open files|pthread_create failed|[Ss]tack size limit", "process-limits!"),
        (r"attaching to shared memory segment.*\(size 0\)", "cumem-host! shared-memory"),
        (r"attaching to shared memory segment", "shared-memory! cumem-host peer-access dead-peer"),
        (r"creating shared memory segment|(?:extend|map|allocate) /dev/shm|posix_fallocate failed", "shared-memory!"),
        (r"shm_open failed|insufficient shared memory|out of shared memory|write to file </torch_", "shared-memory!"),
        # Devices
        (r"Duplicate GPU detected|Multiple Ranks are using the same GPU", "device-assignment!"),
        (rf"(?:p2p|shm)\.cc.*{_CUDA}invalid device ordinal", "peer-access device-assignment mnnvl"),
        (rf"{_CUDA}(?:invalid device ordinal|busy or unavailable)", "device-assignment!"),
        (r"no CUDA-capable device|No CUDA GPUs are available|no GPUs found", "device-assignment! driver-mismatch"),
        (r"peer access is not supported|open CUDA IPC handle|peer mapping resources", "peer-access! acs-iommu"),
        (r"system not yet initialized|[Ee]rror 802\b|bind NVLink SHARP", "fabric-manager!"),
        (r"driver version is insufficient|library version mismatch|driver is a stub", "driver-mismatch!"),
        (r"unsupported display driver|forward compatibility was att|driver on your system is too", "driver-mismatch!"),
        (r"unsupported toolchain|requires a newer driver|Failed to open libnvidia-ml", "driver-mismatch!"),
        (r"nvmlInit\S* failed", "driver-mismatch gpu-fault"),
        (r"nvmlDeviceGetHandleByPciBusId\S* failed", "device-assignment gpu-fault topology"),
        (r"no kernel image is available|invalid device function|named symbol not found", "nccl-build! driver-mismatch"),
        (r"undefined symbol: nccl|libnccl\.so\S*: cannot open", "nccl-build!"),
        (r"uncorrectable (?:ECC|NVLink) error|GPU is lost|GPU requires reset|over nvlink or a hardware", "gpu-fault!"),
        (r"NVRM: Xid \S+ (?:48|64|74|79|95|119|120)\b", "gpu-fault!"),
        (rf"{_CUDA}out of memory|CUDA out of memory|Failed to CUDA (?:calloc|malloc)", "gpu-memory! device-assignment"),
        (rf"{_CUDA}(?:illegal (?:memory|instruction)|device-side assert|misaligned)", "kernel-fault! gpu-fault"),
        (rf"{_CUDA}(?:unspecified launch failure|launch timed out)", "gpu-fault kernel-fault"),
        (r"Failed to (?:malloc|CUDA host alloc)|DefaultCPUAllocator: can't allocate|^MemoryError", "host-memory!"),
        # RDMA. The numbers are those of enum ibv_wc_status
        (r"ibv_create_[cq][pq]\w* failed.*(?:allocate memory|not permitted)", "locked-memory! rdma-device"),
        (r"ibv_reg_\w*mr\w* failed.*(?:allocate memory|not permitted)", "locked-memory buffer-size gpudirect"),
        (r"ibv_reg_\w*mr\w* failed.*(?:Bad address|Invalid argument|not supported)", "gpudirect! locked-memory"),
        (r"ibv_reg_\w*mr\w* failed", "locked-memory gpudirect"),
        (r"ibv_create_[cq][pq]\w* failed", "locked-memory rdma-device"),
        (r"ibv_modify_qp failed.*(?:timed out|unreachable)", "roce-gid! ib-fabric rdma-device"),
        (r"ibv_modify_qp failed", "roce-gid rdma-device ib-fabric"),
        (rf"{_COMPLETION}4\b", "acs-iommu! gpudirect"),
        (rf"{_COMPLETION}(?:10|11)\b", "acs-iommu gpudirect dead-peer"),
        (rf"{_COMPLETION}(?:1|9)\b", "ib-fabric mismatched-collectives version-mismatch"),
        (r"async (?:\w+ )?event.{0,40}(?:port error|device fatal|catastrophic)", "ib-fabric!"),
        (r"async (?:\w+ )?event.{0,40}(?:access violation|protection)", "acs-iommu gpudirect"),
        (r"NET/OFI .*(?:Cannot allocate memory|RC: -?12\b)", "locked-memory efa buffer-size"),
        (r"NET/OFI .*register memory", "efa gpudirect locked-memory"),
        # Ranks that disagree
        (r"Mismatched collective|collective mismatch|mismatch between collectives", "mismatched-collectives!"),
        (r"DDP expects same model|Expected to have finished reduction", "mismatched-collectives!"),
        (r"message truncated ?: receiving", "mismatched-collectives! version-mismatch"),
        (r"Mismatched NCCL version|NCCL version mismatch", "version-mismatch!"),
        (r"socketFinalizeAccept: wrong type", "version-mismatch interface"),
        (r"mismatch in rank count|has already checked in|Invalid rank requested", "rendezvous! version-mismatch"),
        # Sockets
        (r"no socket interface found|no (?:usable listening )?interface found|No interface found", "interface!"),
        (
            r"onnect.{0,20} (?:fe80:|127\.|172\.17\.|192\.168\.122\.|169\.254\.)\S*<\d+>(?!.*refused)",
            "interface! firewall",
        ),
        (r"(?:Net ?:|socket\w*:|Call to ).*(?:No route to host|is unreachable)", "interface! firewall"),
        (r"is neither AF_INET", "interface rendezvous"),  # an address that was never filled in
        (r"(?:Socket creation|Call to bind) failed|socket\w*:.*assign requested address", "interface rendezvous"),
        (
            r"(?:DistNetworkError|RuntimeError).*(?:[Aa]ddress already in use|failed to listen)",
            "rendezvous!",
        ),
        (r"Could not find real path of|Attribute \w+ of node \w+ not found|XML (?:Parse|Import)", "topology!"),
    ),
    *_signs(
        SignRole.UNANSWERED,
        # The releases that write `status=` add the GIDs on RoCE, so without them it is InfiniBand.
        (r"Got completion .{0,160}?status=(?:IBV_WC_\w+\()?12\b(?!.*Gid)", "ib-fabric dead-peer roce-gid acs-iommu"),
        (rf"{_COMPLETION}12\b", "roce-gid ib-fabric dead-peer acs-iommu"),
        (rf"{_COMPLETION}(?!5\b)\d", "ib-fabric acs-iommu dead-peer"),
        (r"NET/OFI .*completed with error", "efa dead-peer firewall"),
        # Loopback is the right interface for a job on one host.
        (rf"{_GLOO_CONNECT}{_GLOO_ADDRESS}(?:127\.|::1\])", "interface dead-peer"),
        (rf"{_GLOO}.*(?:[Cc]onnect timeout|onnection timed out|timed out connecting)", "interface firewall dead-peer"),
        (rf"{_GLOO}.*(?:onnection refused|\] no error)", "interface firewall dead-peer"),
        (r"(?:[Cc]onnect to \S+<\d+>|Call to connect|socket\w*Connect).*timed out", "interface firewall dead-peer"),
        (r"(?:[Cc]onnect to \S+<\d+>|socket\w*Connect).*connection abort", "interface firewall dead-peer"),
    ),
    *_signs(
        SignRole.DEATH,
        (r"oom[-_]kill(?:er)?(?: event|:)|OOMKilled|task \d+: Out Of Memory|of memory: Kill", "host-memory! dead-peer"),
        (r"killed due to.{0,30}(?:low on memory|memory pressure)", "host-memory! dead-peer"),
        (r"CANCELLED AT \S+ DUE TO (?:TIME LIMIT|PREEMPTION|JOB REQUEUE)", "job-ended!"),
        (r"DUE TO NODE FAILURE|Node failure on", "dead-peer!"),
        (
            rf"{_signal(9, 'KILL')}|(?:^|\d |tasks? \S+: |signal: )Killed(?: python| torchrun| \S*/|\.?$)",
            "host-memory dead-peer",
        ),
        (rf"{_signal(7, 'BUS')}|Bus error", "shared-memory dead-peer"),
        (rf"{_signal(11, 'SEGV')}|Segmentation fault", "dead-peer! process-limits nccl-bug"),
    ),
    *_signs(
        SignRole.BYSTANDER,
        (r"dump signal|timeout signal from another", "stalled-rank dead-peer"),
        (rf"{_signal(15, 'TERM')}|closing signal SIG|death signal|got signal: |CANCELLED AT", "dead-peer job-ended"),
    ),
    *_signs(
        SignRole.WAITED,
        (
            r"collective operation timeout|Timeout at NCCL work|watchdog got stuck|Heartbeat monitor timed out"
            r"|(?:pass|timed out in) monitoredBarrier|monitoredBarrier, but received errors"
            r"|NCCL timeout in|Timed out waiting \d+ms for (?:send|recv)"
            rf"|{_GLOO}.*(?:(?:Read|Write) timeout|timeout caused pair closure)|Test timeout \(\d+s\)",
            "stalled-rank mismatched-collectives dead-peer acs-iommu interface",
        ),
        (
            r"retrieving ncclUniqueId|waiting for clients|client socket has timed out|store based barrier.*timeout"
            r"|Timed out initializing process group|Error: Socket Timeout|Rendezvous\w+Error|DistStoreError"
            r"|Wait timeout for key",
            "rendezvous stalled-rank dead-peer firewall",
        ),
        (rf"{_COMPLETION}5\b", "ib-fabric acs-iommu dead-peer"),  # flushed, after an earlier error
        (r"(?:onnect to \S+<\d+>|Call to connect|socket\w*Connect).*refused", "dead-peer interface firewall"),
        (
            r"Connection closed by (?:remote )?peer|closed by localRank|remote process exited|ncclRemoteError"
            r"|(?:WARN|[Ss]ocket|Net ?:|Call to|gloo|TCPStore|^RuntimeError).*(?:reset by peer|Broken pipe)"
            r"|Socket recv failed|DistNetworkError|(?:recv|send)Value failed|Failed to recv, got 0 bytes"
            rf"|{_GLOO}.*(?:Socket (?:unexpectedly )?closed|Read error|short (?:read|write))",
            "dead-peer firewall interface",
        ),
    ),
]

_OTHER_WARNINGS = [
    *_signs(SignRole.HARMLESS, (r"(?i)deprecated|\bignor(?:ed|ing)\b|set by environment|using default", "")),
    *_signs(
        SignRole.VAGUE, (r"Failed to execute operation|Error encountered progressing|[Pp]roxy.* failed", "unknown")
    ),
    *_signs(
        SignRole.DOUBTFUL,
        (r"NET/OFI", "efa"),
        (r"ibv_(?:open|get|query)_|Unable to (?:open|query) device", "rdma-device"),
        (r"NET/IB|ibv_", "ib-fabric rdma-device"),
        (rf"(?:p2p|ipcsocket)\.cc.*{_CUDA}", "peer-access acs-iommu driver-mismatch"),
        (rf"{_CUDA}(?:invalid resource handle|invalid device context)", "device-assignment invalid-usage"),
        (r"Cuda failure|CUDA (?:failure|error)|nvml", "driver-mismatch gpu-fault kernel-fault"),
        (r"\b(?:xml|topo|paths|search)\.(?:cc|h):", "topology nccl-bug"),
        (r"\b(?:socket|bootstrap)\.(?:cc|cu|h):", "interface firewall dead-peer"),
        (r"\b(?:argcheck|group|enqueue)\.(?:cc|cu|h):", "invalid-usage nccl-bug"),
    ),
]
(UNKNOWN_WARNING,) = _signs(SignRole.DOUBTFUL, ("", "unknown"))

_OTHER_LINES = [
    *_signs(
        SignRole.VAGUE,
        (r"unhandled system error|ncclSystemError", "unknown shared-memory interface locked-memory"),
        (r"unhandled cuda error|ncclUnhandledCudaError", "unknown gpu-memory driver-mismatch fabric-manager"),
        (r"(?:NCCL|nccl).*invalid (?:usage|argument)|ncclInvalid", "device-assignment invalid-usage version-mismatch"),
        (r"(?:NCCL|nccl).*internal error|ncclInternalError", "unknown interface topology nccl-bug"),
        (r"NCCL (?:[Ee]rror|failure)\b|DistBackendError|NCCL communicator was aborted", "unknown dead-peer"),
        (r"Test CUDA failure|Failed: Cuda error", "unknown driver-mismatch gpu-fault"),
        (r"Test (?:\w+ )?failure \S+:\d+", "unknown"),
        (r"Gloo connectFullMesh failed", "interface firewall dead-peer"),
        (r"gloo/transport/ibverbs/\S+:\d+\]", "rdma-device ib-fabric"),
        (rf"(?:Error|Exception|what\(\)|enforce fail).*{_GLOO}|{_GLOO} ERROR", "unknown dead-peer interface"),
        (r"NCCL operations have failed|(?:failure|timeout\)) detected by watchdog", "stalled-rank dead-peer"),
        (r"ChildFailedError|ProcessRaisedException|ProcessExitedException|Exited with exit code [1-9]", "dead-peer"),
        (rf"exitcode ?: -?[1-9]|exits with return code = -?[1-9]|{_signal(6, 'ABRT')}", "dead-peer"),
    ),
    # With a decimal after it, it is a metric.
    *_signs(
        SignRole.EXCEPTION, (r"^(?:\w+\.)*(?:[A-Z]\w*)?(?:[a-zA-Z]Error|Exception)(?:: (?!\d+\.\d+\b)|$)", "dead-peer!")
    ),
]

# INFO is never an error, but it shows what NCCL chose.
_CHOICES = _signs(
    SignRole.HARMLESS,
    (
        r"Using (?:interface )?(?:.*\[\d+\])?(?:docker|virbr|br-|veth|cni|flannel|cali|tun|tailscale|usb)\S*:",
        "interface",
    ),
    (r"NET/IB ?: Using(?=.*/RoCE)(?=.*/IB\b)", "rdma-device"),
    (r"NET/IB ?: Using.*/RoCE", "roce-gid"),
    (r"NET/IB ?: Using.*/IB\b", "ib-fabric"),
    (r"NCCL_BUFFSIZE set by environment to (?:[2-9]\d{7}|\d{9})", "buffer-size"),  # the default is 4 MiB
    (r"cuMem host allocations do not appear", "cumem-host"),
)


@lru_cache(maxsize=1024)
def sign_of(text: str, level: str | None, *, by_nccl: bool) -> Sign | None:
    """Return the first sign that matches a message, if any does."""
    if by_nccl:
        signs = _CHOICES if level == "INFO" else [*_WARNINGS, *_ANYWHERE, *_OTHER_WARNINGS, UNKNOWN_WARNING]
    elif level in ("DEBUG", "INFO", "WARNING"):  # a logger's own word that the program went on
        signs = [sign for sign in _ANYWHERE if sign.role in (SignRole.DEATH, SignRole.BYSTANDER)]
    else:
        signs = [*_ANYWHERE, *_OTHER_LINES]
    return next((sign for sign in signs if sign.pattern.search(text)), None)
