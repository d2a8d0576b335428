"""Which error came first, whose it was, and who only waited."""

import pytest

from bulkhead.nccl.model import Rank

OOM = "Cuda failure 2 'out of memory'"
RETRIES = "NET/IB : Got completion from peer 10.0.0.2<4> with error 12, opcode 0, len 0, vendor err 129"
KILLED = "E0301 10:10:30.000000 650 api.py:869] failed (exitcode: -9) local_rank: 1 (pid: {}) of binary: python"


def who(line):
    return line.rank, line.host, line.gpu


def ranks(lines):
    return sorted(line.rank for line in lines)


def test_ranks_that_waited_are_set_aside_though_they_wrote_first(read, job):
    result = read([*job.start(), job.timeout(0), job.warn(1, job.LOST), job.timeout(2), job.warn(3, job.SHM)])
    assert (result.first_error.line, who(result.first_error)) == (8, (3, "gpu-1", 5))
    assert ranks(result.set_aside) == [0, 1, 2]
    assert result.ranks[3] == Rank(3, "gpu-1", 703, 5, "0000:ab:00.0")


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("[2025-03-01 10:00:09]", "[2025-03-01 10:00:02]"),
        ("2025-03-01T10:00:00.900000000Z", "2025-03-01T10:00:00.100000000Z"),
        ("2025-03-01T10:00:00Z", "2025-03-01T11:30:00+02:00"),
        ("ERROR 01-01 00:00:01", "[2024-12-31 23:59:58]"),
        ("Mar  1 10:00:09", "E0301 10:00:02.5"),
        ("[1740823209.5]", "2025/03/01 10:00:02"),
    ],
)
def test_times_order_the_files(read, job, later, earlier):
    result = read([f"{later} {job.warn(0, job.SHM)}"], ["", f"{earlier} {job.warn(2, OOM)}"])
    assert (result.first_error.file[-5:], result.first_error.line) == ("1.log", 2)
    assert [cause.id for cause in result.causes if cause.confidence == "likely"] == ["gpu-memory"]
    assert [line.host for line in result.other_errors] == ["gpu-0"]


def test_a_line_with_no_time_has_that_of_the_line_above(read, job):
    logs = [[f"2025-03-01 10:0{minute}:00 step 4", job.warn(rank, job.SHM)] for minute, rank in ((5, 0), (1, 2))]
    assert read(*logs).first_error.host == "gpu-1"


def test_files_without_times_are_said_to_have_no_order(read, job):
    assert any("may have come first" in limit for limit in read([job.warn(0, job.SHM)], [job.warn(2, OOM)]).limits)


def test_a_killed_rank_comes_before_the_network_errors_that_it_caused(read, job):
    result = read([*job.start(), job.warn(0, RETRIES), job.warn(1, job.LOST), KILLED.format(703)])
    assert (result.causes[0].id, who(result.first_error)) == ("host-memory", (3, "gpu-1", 5))
    assert ranks(result.set_aside) == [0, 1]


def test_a_rank_that_is_killed_after_it_timed_out_is_not_the_cause(read, job):
    result = read([*job.start(), *map(job.timeout, (0, 1, 3)), KILLED.format(703)])
    assert (result.causes[0].id, result.causes[0].confidence) == ("stalled-rank", "possible")
    assert [(rank.rank, rank.host) for rank in result.silent] == [(2, "gpu-1")]
    assert "symptom" in result.limits[0]


def test_slurms_clearing_up_is_not_the_cause(read, job):
    cancelled = "slurmstepd: error: *** STEP 7.0 ON gpu-0 CANCELLED AT 2025-03-01T10:10:05 ***"
    killed = "srun: error: gpu-1: task 3: Killed"
    assert read([job.timeout(0), cancelled, killed]).first_error.line == 1
    assert who(read([job.timeout(0), killed, cancelled]).first_error) == (3, "gpu-1", None)


def test_torchruns_summary_names_the_rank_without_nccls_log(read):
    summary = ["[0]:", "  host      : gpu-1.lab", "  rank      : 9 (local_rank: 1)", "  exitcode  : -9 (pid: 55)"]
    first = read([KILLED.format(55), *summary]).first_error
    assert (first.line, first.rank, first.host) == (1, 9, "gpu-1")


def test_an_exception_in_one_rank_is_the_cause_and_the_launchers_is_not(read, job):
    launcher = "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:"
    result = read([*job.start(), job.timeout(0), "[rank2]: ValueError: empty batch", launcher, "RuntimeError: no"])
    assert (result.first_error.message, who(result.first_error)) == ("ValueError: empty batch", (2, "gpu-1", 4))
    assert result.other_errors == ()


def test_pytorchs_last_error_is_read_as_nccls_warning(read):
    lines = ["ncclSystemError: System call failed.", "Last error:", "Bootstrap : no socket interface found"]
    result = read([f"[rank5]: {line}" for line in lines])
    assert (result.causes[0].id, result.first_error.line, result.first_error.rank) == ("interface", 3, 5)


@pytest.mark.parametrize(
    ("odd", "cause", "rank"),
    [({"call": "BROADCAST"}, "mismatched-collectives", 2), ({"size": 8}, "mismatched-collectives", 2)]
    + [(same, "stalled-rank", 0) for same in ({}, {"call": "SEND"})],
)
def test_the_watchdogs_are_compared(read, job, odd, cause, rank):
    result = read([job.timeout(0), job.timeout(1), job.timeout(2, **odd), job.timeout(3)])
    assert (result.causes[0].id, result.first_error.rank) == (cause, rank)


def test_an_unknown_warning_is_harmless_once_initialisation_completes(read, job):
    warning = job.warn(0, "Something new")
    assert [line.line for line in read([warning, *job.start()]).harmless] == [1]
    assert read([warning, *job.start()]).verdict == "clean"
    assert read([warning, *job.start(), warning]).first_error.line == 6


def test_initialisation_that_never_completes_is_unknown(read, job):
    started = [job.joined(rank, state="START") for rank in range(4)]
    result = read([*started, job.joined(0), job.joined(1)])
    assert (result.verdict, result.first_error) == ("unknown", None)
    assert "ranks 2-3" in result.causes[0].evidence[0]
    assert read([*started, *job.start()]).verdict == "clean"


def test_what_nccl_chose_reorders_the_causes(read, job):
    refused = job.warn(0, "Net : Connect to 10.0.0.4<5> failed : Connection refused")
    for interface, cause in (("docker0", "interface"), ("eth0", "dead-peer")):
        assert (
            read([f"{job.head(0)} NCCL INFO Bootstrap : Using {interface}:10.0.0.1<0>", refused]).causes[0].id == cause
        )


def test_different_versions_are_a_cause_only_of_a_failure(read, job):
    versions = ["NCCL version 2.18.3+cuda12.1", "NCCL version 2.21.5+cuda12.4", *job.start()]
    assert read([*versions, job.warn(0, job.LOST)]).causes[0].id == "version-mismatch"
    assert read(versions).causes == ()


def test_a_rank_in_a_smaller_group_is_not_the_jobs(read, job):
    result = read([job.joined(3, size=2, within=1), *job.start(), job.joined(3, size=2, within=0), job.warn(3, OOM)])
    assert result.first_error.rank == 3


def test_missing_logs_are_named(read, job):
    assert any("ranks 2-3, out of 4" in limit for limit in read([*job.start()[:2], job.timeout(0)]).limits)


def test_a_slurm_task_that_holds_several_ranks_is_not_a_rank(read, job):
    first = read([f"1: {job.warn(2, OOM)}", f"1: {job.warn(3, OOM)}"]).first_error
    assert (first.host, first.rank) == ("gpu-1", None)
