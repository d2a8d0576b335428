import os

import pytest

from bulkhead.sandbox import requirements
from bulkhead.sandbox.network.network import RunningNetwork


@pytest.fixture
def packets_can_be_sent():
    if obstacle := requirements.network_obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no packet can be sent here: {obstacle}")


@pytest.fixture
def network(packets_can_be_sent):
    with RunningNetwork() as running:
        yield running
