"""Logs as people have them."""

import bz2
import gzip
import json
import lzma
import random
import subprocess
import sys
import tracemalloc

import pytest

from bulkhead.errors import InputError
from bulkhead.nccl import sieve, sources
from bulkhead.nccl.evidence import gather

PREFIXES = {
    "none": "",
    "torchrun": "[default{local}]:",
    "srun": " {rank}: ",
    "srun-and-torchrun": "{host}: [default{local}]:",
    "mpirun": "[1,{rank}]<stdout>:",
    "ray": "\x1b[36m(RayWorkerWrapper pid=70{rank}, ip=10.0.0.1)\x1b[0m ",
    "vllm": "\x1b[1;36m(VllmWorker rank={rank} pid=70{rank})\x1b[0;0m ",
    "kubectl": "[pod/train-{host}/main] 2025-03-01T10:00:00.123456789Z ",
    "containerd": "2025-03-01T10:00:00.1Z stdout F ",
    "pdsh": "10.0.0.{host}: ",
    "syslog": "Mar  1 10:00:00 gpu-{host} python[70{rank}]: ",
    "progress": " 10%|#| 1/10\r 20%|##| 2/10 [00:02<00:08, 1.0it/s]",
}
SAVED_AS = {
    "marked": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "marked-big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "after-a-crash": lambda text: text.replace(
        "\ngpu-1:703:903 [1] init", "\n" + "\0" * 4000 + "gpu-1:703:903 [1] init"
    ),
    "gzip": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
    "gzip-utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "bzip2": lambda text: bz2.compress(text.encode(), 1),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
    "invalid-bytes": lambda text: b"\xc3\x28\xff\0\0 " + text.encode().replace(b"0x5f00", b"\xe9\xff"),
    "grep-colour": lambda text: text.replace("WARN", "\x1b[01;31m\x1b[KWARN\x1b[m\x1b[K"),
    "docker": lambda text: "".join(json.dumps({"log": line}) + "\n" for line in text.splitlines(keepends=True)),
    "no-break-spaces": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
    "no-last-newline": str.rstrip,
}
SECRETS = [
    "HF_TOKEN=s3cr3tvalue",
    "{'WANDB_API_KEY': 's3cr3tvalue'}",
    'password: "two s3cr3tvalue"',
    "Authorization: Bearer s3cr3tvalue",
    "--api-key s3cr3tvalue",
    "https://me:s3cr3tvalue@example.com/x",
    "https://example.com/x?sig=s3cr3tvalue",
    "hf_s3cr3tvalueAbCdEfGh",
    "HF_TO\x1b[0mKEN=s3cr3tvalue",
]


def found(result):
    first = result.first_error
    return first.line, first.rank, first.host, result.causes[0].id


def bulkhead(*arguments, given=b""):
    command = [sys.executable, "-m", "bulkhead", "nccl", *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, timeout=60)


@pytest.mark.parametrize("prefix", PREFIXES.values(), ids=PREFIXES)
def test_prefixes(read, job, prefix):
    lines = [*enumerate(job.start()), (0, job.warn(0, job.LOST)), (3, job.warn(3, job.SHM))]
    result = read([prefix.format(rank=rank, local=rank % 2, host=rank // 2) + line for rank, line in lines])
    assert found(result) == (6, 3, "gpu-1", "shared-memory")
    assert [line.rank for line in result.set_aside] == [0]


@pytest.mark.parametrize("name", ["srun", "mpirun", "vllm"])
def test_a_prefix_gives_the_rank_when_nccl_does_not(read, job, name):
    assert found(read([PREFIXES[name].format(rank=3) + job.warn(3, job.SHM)])) == (1, 3, "gpu-1", "shared-memory")


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_encodings(read, job, save):
    text = "\n".join([*job.start(), job.warn(3, job.SHM), ""])
    assert found(read(save(text))) == (5, 3, "gpu-1", "shared-memory")


def test_the_sieve_finds_every_keyword_that_a_plain_search_does():
    keywords, chance = (*sieve.KEYWORDS, *sieve.TABLE_KEYWORDS), random.Random(1)
    pieces = [*keywords, *(keyword[1:] for keyword in keywords), *[b"\n", b"0", b"a", b"e", b"7f", b" "] * 10]
    for repeats in (1, 4) * 20:
        block = b"".join(chance.choices(pieces, k=200)) * repeats
        expected = [place for place in range(len(block)) for keyword in keywords if block.startswith(keyword, place)]
        assert sorted(sieve._places(block, keywords)) == expected


def test_lines_that_ran_together(read, job):
    together = f"{job.head(0)} NCCL INFO Connected all rings{job.warn(3, job.SHM)}{job.warn(1, job.LOST)}"
    result = read([*job.start(), together + job.timeout(2)])
    assert found(result) == (5, 3, "gpu-1", "shared-memory")
    assert [line.rank for line in result.set_aside] == [1, 2]


@pytest.mark.parametrize("filler", ["step 1 loss 0.5\n", "x", "gpu-0:700:900 [0] NCCL INFO Using 2 rings "])
def test_an_error_is_found_wherever_a_chunk_ends(read, job, monkeypatch, filler):
    monkeypatch.setattr(sources, "CHUNK", 10_000)
    start, error = "\n".join([*job.start(), ""]), f" {job.warn(3, job.SHM)} "
    for size in range(9_880, 10_010, 13):
        before = (start + filler * 10_000)[:size]
        result = read(before + error + filler * (12_000 // len(filler)))
        assert found(result) == (before.count("\n") + 1, 3, "gpu-1", "shared-memory"), size


def test_a_flood_hides_neither_an_error_nor_its_line(read, job, monkeypatch):
    monkeypatch.setattr(sieve, "MAX_REPEATS", 50)
    flood = [job.warn(0, f"socketFinalizeAccept: wrong magic {number:x} != 7f") for number in range(12_000)]
    result = read([*job.start(), *flood, job.warn(3, job.SHM), *flood])
    assert found(result) == (12_005, 3, "gpu-1", "shared-memory")
    assert "skipped after 50 repeats" in result.limits[-1]


@pytest.mark.parametrize("filler", [b"gpu-0:700:900 [0] NCCL INFO Connected all rings\n", b"no end of line "])
def test_memory_does_not_grow_with_the_file(tmp_path, filler):
    (path := tmp_path / "log").write_bytes(filler * (12_000_000 // len(filler)))
    tracemalloc.start()
    gather([path])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000


def test_damaged_logs_never_crash(read, job):
    chance = random.Random(1)
    lines = [*job.start(), job.timeout(0), job.warn(1, job.SHM), "Last error:", "host      : a", '{"log": 1}']
    text = "\n".join(prefix.format(rank=1, local=1, host=0) + line for prefix in PREFIXES.values() for line in lines)
    for _ in range(60):
        starts = [chance.randrange(len(text)) for _ in range(30)]
        assert read("".join(text[start : start + chance.randrange(200)] for start in starts)).limits


@pytest.mark.parametrize("secret", SECRETS)
def test_secrets_stay_out(read, job, secret):
    result = read([f"[rank0]: RuntimeError: with {secret} set", f"env {secret}{job.warn(1, job.SHM)}"])
    assert result.first_error.message.startswith("RuntimeError: with ")
    assert "s3cr3tvalue" not in repr(result)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"x" * 999)[:-9], "incomplete"),
        (b"PK\x03\x04", "zip archive"),
        (gzip.compress(bytes(257) + b"ustar"), "tar archive"),
        (random.Random(1).randbytes(4000), "not text"),
    ],
    ids=["cut", "zip", "tar", "binary"],
)
def test_bad_input_names_its_cause(read, content, cause):
    with pytest.raises(InputError, match=rf"0\.log: .*{cause}"):
        read(content)


def test_a_folder_is_read_once_and_without_its_checkpoints(tmp_path, job):
    (tmp_path / "attempt").mkdir()
    with pytest.raises(InputError, match="holds no files"):
        gather([tmp_path])
    (log := tmp_path / "attempt/stdout.log").write_text(job.joined(0))
    (tmp_path / "model.pt").write_bytes(b"PK\x03\x04")
    evidence = gather([tmp_path, log])
    assert (evidence.files, evidence.not_text) == ([str(log)], [str(tmp_path / "model.pt")])


@pytest.mark.parametrize("log", ["", "step 1 loss 0.5\n"])
def test_a_log_without_nccl_tells_nothing(read, log):
    assert read(log).verdict == "unknown"


def test_the_command_prints_json_from_a_pipe(job):
    done = bulkhead("-", "--json", given=gzip.compress("\n".join([*job.start(), job.warn(3, job.SHM)]).encode()))
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert report["first_error"].items() >= {"file": "standard input", "line": 5, "host": "gpu-1", "rank": 3}.items()
    assert report["causes"][0].keys() >= {"id", "summary", "next_check"}


def test_the_report_obeys_nothing_in_a_log(tmp_path, job, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    hostile = job.warn(3, f"{job.SHM} [bold]x[/nope] \x1b]0;title\x07\x1b[2J\x1bc\x9b\u202e \u6625")
    (log := tmp_path / "\x1b[2J.log").write_text("\n".join([*job.start(), job.timeout(0), hostile]), "utf-8")
    text = bulkhead(log, "--ranks").stdout.decode()
    assert text.replace("\n", "").isprintable()
    assert all(part in text for part in ("[bold]x[/nope]", "rank 3, host gpu-1, GPU 5", "Set aside: rank 0", "ab:00.0"))


def test_exit_statuses(tmp_path, job):
    assert bulkhead("-", given="\n".join(job.start()).encode()).returncode == 0
    missing = bulkhead(tmp_path / "absent.log")
    assert (missing.returncode, missing.stderr.strip()[-37:]) == (2, b"absent.log: No such file or directory")
