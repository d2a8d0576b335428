import pytest

from bulkhead.deploy import plan
from bulkhead.deploy.program import PulumiProgram
from bulkhead.spec import load
from support.commands import REPOSITORY


@pytest.fixture(scope="session")
def bundled():
    return load.load(REPOSITORY / "stacks" / "sandbox.yaml")


@pytest.fixture(scope="session")
def planned(bundled):
    return plan.resources(bundled, PulumiProgram(REPOSITORY))
