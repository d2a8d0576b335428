import shutil

import pytest
from hypothesis import settings

from bulkhead.sandbox.sandbox import Sandbox
from bulkhead.spec import load
from support import installs
from support.commands import User
from support.labs import SMALLEST

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "deployed" in item.fixturenames:
            item.add_marker("sandbox")


@pytest.fixture
def user(tmp_path):
    """A user with nothing deployed."""
    return User(tmp_path)


@pytest.fixture(scope="session")
def deployed(tmp_path_factory):
    """The bundled lab, deployed once, from a wheel, in an empty folder. Tests only read it."""
    folder = tmp_path_factory.mktemp("deployed")
    user = User(folder, installs.from_wheel(folder))
    try:
        user.first_up = user.json("up")
        yield user
    finally:
        user.run("down", "--yes")


@pytest.fixture
def copy(deployed, tmp_path):
    """A stopped copy of the deployed sandbox, for a test to change."""
    user = User(tmp_path)
    shutil.copytree(deployed.home, user.home, symlinks=True)
    user.outputs, user.first_up = deployed.outputs, deployed.first_up
    yield user
    user.run("down", "--yes")


@pytest.fixture(scope="module")
def empty_sandbox(tmp_path_factory):
    """A running sandbox with nothing deployed. It needs none of the pinned programs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BULKHEAD_HOME", str(tmp_path_factory.mktemp("empty")))
        sandbox = Sandbox(load.loads(SMALLEST))
        sandbox.create(official_plugin=False)
        sandbox.start()
        yield sandbox
        sandbox.remove()
