"""Opening a node in Slurm, against a controller that answers from a script."""

from contextlib import nullcontext

import pytest

from bulkhead.errors import BulkheadError
from bulkhead.fleet.instances import Instance
from bulkhead.scheduling import slurm

HOST = Instance("i-1", "gpu-0", "a", "use1-az1", "g6.xlarge", "10.10.0.4", "L4", 1, 4, 16384)
OURS = "Reason=bulkhead: another owner has this host [root@2027-01-01T00:00:00]"
LOW_MEMORY = "Reason=Low RealMemory (reported:15365 < 100.00% of configured:15564) [slurm@2027-01-01T00:00:00]"


class Controller:
    def __init__(self, state, after_resume="IDLE"):
        self.state, self.after_resume, self.resumed = state, after_resume, False

    def ask(self, host, words):
        if "State=RESUME" in words:
            self.state, self.resumed = self.after_resume, True
        return f"NodeName=gpu-0 State={self.state}\n"


@pytest.mark.parametrize(
    ("controller", "resumed", "error"),
    [
        (Controller(f"IDLE+DRAIN {OURS}"), True, None),
        (Controller("IDLE+DRAIN Reason=a bad cable [root@2027-01-01T00:00:00]"), False, None),
        (Controller(f"DOWN+DRAIN {OURS.partition(' [')[0]} : Not responding [slurm@2027-01-01T00:06:00]"), True, None),
        (Controller("DOWN+DRAIN Reason=a bad cable : Not responding [slurm@2027-01-01T00:06:00]"), False, None),
        (Controller(f"IDLE+DRAIN {LOW_MEMORY}"), True, None),
        (Controller(f"IDLE+DRAIN+INVALID_REG {LOW_MEMORY}"), False, "invalid .Low RealMemory"),
        (Controller(f"IDLE+DRAIN+INVALID_REG {OURS}"), False, "invalid"),
        (Controller(f"IDLE+DRAIN {OURS}", f"IDLE+DRAIN+INVALID_REG {LOW_MEMORY}"), True, "invalid"),
        (Controller("IDLE+DRAIN Reason=Kill task failed [root@2027-01-01T00:00:00]"), False, "Kill task failed"),
    ],
)
def test_a_node_that_slurm_itself_keeps_closed_is_an_error(monkeypatch, controller, resumed, error):
    monkeypatch.setattr(slurm, "_OPEN_SECONDS", -1)
    with pytest.raises(BulkheadError, match=error) if error else nullcontext():
        slurm.SlurmScheduler(controller, "gpu-0").open(HOST)
    assert controller.resumed == resumed


def test_a_nodes_memory_leaves_room_for_what_the_kernel_keeps():
    [node] = slurm.variables("a", [HOST])["slurm_nodes"]
    assert 0.9 * HOST.memory_mib < node["memory_mib"] <= 0.925 * HOST.memory_mib
