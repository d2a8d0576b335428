"""What Bulkhead reads from a backend's folder without the engine."""

import json
from unittest.mock import Mock

import pytest

from bulkhead.deploy.local_backend import LocalBackend
from bulkhead.deploy.state import SECRET_MARK, STACKS_FOLDER
from bulkhead.errors import BulkheadError

SECRET = {SECRET_MARK: "1b47061264138c4ac30d75fd1eb44270", "ciphertext": "sealed"}


@pytest.fixture
def state_file(tmp_path):
    root = {"type": "pulumi:pulumi:Stack", "outputs": {"token": SECRET, "login": {"user": "ada", "keys": [SECRET]}}}
    path = tmp_path / STACKS_FOLDER / "demo.platform.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"version": 3, "checkpoint": {"latest": {"resources": [root]}}}))
    return path


def test_every_secret_in_an_output_is_masked(tmp_path, state_file):
    outputs = LocalBackend(tmp_path).sealed_states()["demo.platform"].masked_outputs
    assert outputs == {"token": "[secret]", "login": {"user": "ada", "keys": ["[secret]"]}}


def test_a_state_is_exported_again_only_once_its_file_has_changed(tmp_path, state_file):
    backend, run_export = LocalBackend(tmp_path), Mock(side_effect=["first", "second"])
    assert [backend.export("demo.platform", run_export) for _ in range(2)] == ["first", "first"]
    state_file.write_text(state_file.read_text().replace("ada", "bob"))
    assert backend.export("demo.platform", run_export) == "second"


def test_a_damaged_state_is_named_and_a_compressed_one_is_left_to_the_engine(tmp_path, state_file):
    state_file.write_text("{")
    with pytest.raises(BulkheadError, match=r"demo\.platform\.json is damaged"):
        LocalBackend(tmp_path).sealed_states()
    state_file.rename(state_file.with_suffix(".json.gz"))
    assert LocalBackend(tmp_path).sealed_states() is None
