"""The adapter's pure parts."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bulkhead.sandbox.adapter import changes, naming, values
from bulkhead.sandbox.adapter.launch import ProviderError
from bulkhead.sandbox.adapter.shapes import Field, Shape

TEXT, NUMBER = Shape("string"), Shape("number")
DISK = Shape("object", fields={"size_gb": Field("sizeGb", NUMBER), "id": Field("id", TEXT, computed=True)})
HOST = Shape(
    "object",
    fields={
        "root_disk": Field("rootDisk", Shape("list", DISK, single=True), block=True),
        "disk": Field("disks", Shape("set", DISK), block=True),
        "tags": Field("tags", Shape("map", TEXT)),
        "password": Field("password", TEXT, sensitive=True),
    },
)

disks = st.fixed_dictionaries({"size_gb": st.none() | st.integers(0, 2**40), "id": st.just(values.UNKNOWN) | st.text()})
hosts = st.fixed_dictionaries(
    {
        "root_disk": st.lists(disks, max_size=1),
        "disk": st.lists(disks, max_size=3),
        "tags": st.none() | st.dictionaries(st.text(), st.text(), max_size=3),
        "password": st.none() | st.text(),
    }
)


@given(hosts)
def test_a_value_comes_back_whole_from_pulumi_and_from_the_wire(host):
    assert values.to_terraform(values.to_pulumi(host, HOST), HOST) == host
    assert values.decode(SimpleNamespace(**values.encode(host))) == host


def test_pulumi_sees_its_own_names_and_shapes():
    host = {"root_disk": [{"size_gb": 8}], "disk": [], "tags": {"a_b": "c"}, "password": "x"}
    expected = {"rootDisk": {"sizeGb": 8}, "disks": [], "tags": {"a_b": "c"}, "password": values.secret("x")}
    assert values.to_pulumi(host, HOST) == expected


@pytest.mark.parametrize("inputs", [{"rootDisc": {}}, {"disks": "one"}, {"rootDisk": {"sizeGb": []}}])
def test_an_input_that_does_not_fit_is_named(inputs):
    with pytest.raises(ProviderError, match=next(iter(inputs))):
        values.to_terraform(inputs, HOST)


def test_what_the_provider_computed_is_kept_for_the_set_items_that_stay():
    prior = values.to_terraform({"disks": [{"sizeGb": 1, "id": "one"}, {"sizeGb": 2, "id": "two"}]}, HOST)
    config = values.to_terraform({"disks": [{"sizeGb": 2}, {"sizeGb": 3}]}, HOST)
    assert [disk["id"] for disk in changes.proposed(prior, config, HOST)["disk"]] == ["two", None]


def test_order_counts_in_a_list_and_not_in_a_set():
    assert changes.same(["a", "b"], ["b", "a"], Shape("set", TEXT))
    assert not changes.same(["a", "b"], ["b", "a"], Shape("list", TEXT))
    assert not changes.same(values.UNKNOWN, values.UNKNOWN, TEXT)
    assert not changes.same(0, None, NUMBER)


def test_ignored_paths_take_the_clouds_value():
    inputs, state = {"a": {"b": 1, "c": 1}, "d": [{"e": 1}]}, {"a": {"b": 2, "c": 2}, "d": [{"e": 2}]}
    assert changes.ignoring(["a.b", "d[*].e"], inputs, state) == {"a": {"b": 2, "c": 1}, "d": [{"e": 2}]}


def test_an_rds_instance_is_not_taken_for_an_ec2_instance():
    known = ["aws_instance", "aws_db_instance"]
    assert [naming.terraform_name(module, "Instance", known) for module in ("ec2", "rds", "connect")] == [*known, None]


def test_the_adapter_does_not_start_without_a_sandbox():
    done = subprocess.run([sys.executable, "-m", "bulkhead.sandbox.adapter", "unused"], env={}, capture_output=True)
    assert (done.returncode, b"serves only Bulkhead's sandbox" in done.stderr) == (1, True)
