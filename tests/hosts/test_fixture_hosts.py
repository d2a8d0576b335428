"""The hosts of the pytest plugin's `bulkhead_sandbox`."""

import pytest

from bulkhead import InputError

HOST = "tenant-b-gpu-1"


@pytest.mark.exhaustive
@pytest.mark.usefixtures("configuration")
def test_hosts_are_replaced_after_a_command_and_kept_after_a_look(bulkhead_sandbox, between_tests):
    with pytest.raises(InputError, match=f"did you mean '{HOST}'"):
        bulkhead_sandbox.host("tenant-b-gpu1")
    boot = bulkhead_sandbox.host(HOST).file("/proc/sys/kernel/random/boot_id").content
    assert bulkhead_sandbox.host(HOST).service("slurmd").is_running
    between_tests()
    host = bulkhead_sandbox.host(HOST)
    assert host.file("/proc/sys/kernel/random/boot_id").content == boot

    host.check_output("touch /etc/left-behind && systemctl stop slurmd")
    assert (host.file("/etc/left-behind").exists, host.service("slurmd").is_running) == (True, False)
    between_tests()
    host = bulkhead_sandbox.host(HOST)
    assert (host.file("/etc/left-behind").exists, host.service("slurmd").is_running) == (False, True)
