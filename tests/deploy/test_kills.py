"""`up` is killed as it onboards a twin of tenant-b. The next `up` must leave exactly what tenant-b has."""

import json
import random

import pytest

from bulkhead.sandbox import control
from bulkhead.waiting import wait_until
from support.commands import changed_stacks
from support.estate import census, peering_routes
from support.labs import LAB

TWIN = LAB[LAB.index("  - name: tenant-b") :].replace("tenant-b", "twin").replace("10.20.", "10.30.")
# A moment is a count of writes to the cloud. The next is carried out and never answered, so `up` cannot get past it.
WRITES = 180
MOMENTS = [random.Random(tenth).randrange(WRITES // 10) + tenth * WRITES // 10 + 1 for tenth in range(10)]
ONLY_THE_TWIN = ("--only", "organization", "--only", "twin")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "skip"),
    [("ec2:RunInstances", 0), *(pytest.param("*", moment, marks=pytest.mark.exhaustive) for moment in MOMENTS)],
)
def test_the_next_up_converges(copy, action, skip):
    platform, routes = census(copy, "platform"), len(peering_routes(copy, "platform"))
    copy.write_lab(LAB + TWIN)
    held = control.holding_answer(copy.record, action, skip=skip)
    with held as has_come, copy.start("up", "--no-refresh", "--no-verify", *ONLY_THE_TWIN) as doomed:
        wait_until(lambda: has_come() or doomed.poll() is not None, timeout=900)
        assert doomed.poll() is None, doomed.communicate()
        doomed.kill()

    # As on AWS, it is given no refresh to lean on. It ends by verifying isolation.
    done = copy.run("up", "--no-refresh", "--json", *ONLY_THE_TWIN)
    assert action == "*" or "adopted ec2.Instance" in done.stderr
    print(*(line for line in done.stderr.splitlines() if "adopted" in line), sep="\n")
    result = json.loads(done.stdout)
    assert changed_stacks(result) <= {"organization", "twin"}
    assert (result["changes"]["replace"], result["changes"]["delete"]) == (0, 0)
    print(*(step for stack in result["stacks"] for step in stack["steps"] if step["op"] == "update"), sep="\n")
    del copy.outputs
    assert census(copy, "twin") == census(copy, "tenant-b")
    assert census(copy, "platform") == platform | {"peerings": 3, "repositories": platform["repositories"] + 1}
    assert len(peering_routes(copy, "platform")) == routes * 3 // 2
    assert len(copy.aws("management", "organizations").list_accounts()["Accounts"]) == 6
    project = copy.home / "sandbox" / "sandbox" / "project"
    copy.shell("pulumi preview --expect-no-changes --stack sandbox.us-east-1.tenant.twin", project)
    assert len(copy.processes()) == 1


def test_state_opens_after_a_kill_in_the_middle_of_saving_it(copy):
    for attributes in (found := list(copy.home.glob("sandbox/sandbox/state/.pulumi/stacks/*/*.json.attrs"))):
        attributes.write_bytes(b"")
    [status] = copy.json("status", "tenant-a")["stacks"]  # For one stack, it has the engine export the state.
    assert (len(found), status["pending"]) == (4, [])
