"""`up` with a change that stops hosts on which work runs."""

import pytest

from support.estate import instances
from support.hosts import HOSTS_LAB
from support.labs import edited

HOSTS = CANARY, _, BUSY, IN_MAINTENANCE = [f"tenant-b-gpu-{number}" for number in range(4)]
OLD_TYPE, NEW_TYPE = "g6e.12xlarge", "g6e.24xlarge"
GPU_PROCESSES = "nvidia-smi --query-compute-apps=pid --format=csv,noheader"


@pytest.mark.exhaustive
def test_a_new_instance_type_waits_for_a_job_and_stops_no_more_hosts_than_the_bound(operator):
    """Each wave runs the engine twice. A host in maintenance needs no drain, so the other three take two waves."""
    job = "#!/bin/sh\nsandbox-gpu work 900"
    operator.on(BUSY, f"sbatch --no-requeue --gres=gpu:1 --nodelist={BUSY} --output=/dev/null <<'END'\n{job}\nEND")
    operator.run("lease", "move", IN_MAINTENANCE, "--to=maintenance")
    operator.on(BUSY, f'until [ -n "$({GPU_PROCESSES})" ]; do sleep 0.2; done')
    operator.write_lab(edited(edited(HOSTS_LAB, OLD_TYPE, NEW_TYPE), "max_unavailable: 50%", "max_unavailable: 75%"))

    def types():
        return sorted(instance["InstanceType"] for instance in instances(operator, "tenant-b"))

    with (
        operator.observing(HOSTS, per_tenant=3, per_zone=2),
        operator.start("up", "--only=tenant-b", "--no-refresh", "--no-verify") as up,
    ):
        try:
            assert any(f"Draining {BUSY}" in line for line in up.stderr)
            operator.on(CANARY, f"until sinfo --nodes={BUSY} --format=%T | grep -q draining; do sleep 0.2; done")
            assert operator.on(BUSY, GPU_PROCESSES)
            assert types() == [OLD_TYPE] * 3 + [NEW_TYPE]
        finally:
            operator.on(CANARY, "scancel --user=root")  # `up` waits for the job, even after a failed assertion.
        output = up.communicate()
    assert up.returncode == 0, output
    assert types() == [NEW_TYPE] * 4
    leases = operator.json("lease", "list", "--tenant=tenant-b")["leases"]
    owners = dict.fromkeys(HOSTS, "slurm") | {IN_MAINTENANCE: "maintenance"}
    assert [(lease["host"], lease["owner"]) for lease in leases] == list(owners.items())
    nodes = operator.on(CANARY, "sinfo --noheader --Node --format='%N %T'").splitlines()
    assert {node.split()[0] for node in nodes if "drain" in node} == {IN_MAINTENANCE}
