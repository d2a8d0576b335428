"""The fixtures `bulkhead_plan` and `bulkhead_sandbox`, and the option that chooses their lab file.

pytest loads this module into every project that has Bulkhead installed, so it imports the rest only when it is used.
"""

import os
import sys
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

import bulkhead

if TYPE_CHECKING:
    from bulkhead.app.reusable import ReusableSandbox, SavedHomes
    from bulkhead.testing.sandbox import SandboxFixture

_DEFAULT_LAB = "bulkhead.yaml"


def pytest_addoption(parser: pytest.Parser) -> None:
    explanation = f"The lab file of the Bulkhead fixtures (default: {_DEFAULT_LAB} in the root folder)."
    parser.getgroup("bulkhead").addoption("--bulkhead-lab", metavar="FILE", help=explanation)
    parser.addini("bulkhead_lab", f"{explanation} It is relative to the root folder.", default=_DEFAULT_LAB)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    """Add the path or the findings to a failed assertion about a verdict."""
    __tracebackhide__ = True
    try:
        yield
    except AssertionError as failure:
        if "bulkhead.app.estates" in sys.modules:  # Otherwise no verdict can have been made.
            from bulkhead.testing import failures

            failures.explain(failure)
        raise


@pytest.fixture(scope="session")
def bulkhead_lab_file(pytestconfig: pytest.Config) -> Path:
    """The path of the lab file that the other Bulkhead fixtures use. A conftest.py may override it."""
    if given := pytestconfig.getoption("bulkhead_lab"):
        path = pytestconfig.invocation_params.dir / Path(given).expanduser()
    else:
        path = pytestconfig.rootpath / pytestconfig.getini("bulkhead_lab")
    if not path.is_file():
        advice = "write one with `bulkhead init`, or name yours with --bulkhead-lab FILE"
        pytest.fail(f"{path}: there is no such lab file; {advice}", pytrace=False)
    return Path(path)


@pytest.fixture(scope="session")
def bulkhead_plan(bulkhead_lab_file: Path) -> "bulkhead.EstateView":
    """The estate that the lab would deploy, with `verify()`, `reach()` and `can()`. It needs no sandbox and no AWS."""
    with _plain_failures():
        return bulkhead.load(bulkhead_lab_file).plan()


@pytest.fixture
def bulkhead_sandbox(_bulkhead_reusable: "ReusableSandbox") -> Iterator["SandboxFixture"]:
    """The lab in a sandbox, as it was deployed, with `live()`, `session(account_name)` and `host(name)`.

    It is deployed once, cached between runs and reset between tests. During the test, BULKHEAD_HOME and the AWS
    variables name the sandbox, so that code under test that makes its own boto3 client cannot reach real AWS.
    """
    from bulkhead.testing.sandbox import SandboxFixture

    with _plain_failures():
        _bulkhead_reusable.reset()
        sandbox = SandboxFixture(_bulkhead_reusable)
        environment = sandbox.environment()
    with _bulkhead_reusable.sandbox.as_home(), _aws_settings_from(environment):
        yield sandbox


@pytest.fixture(scope="session")
def _bulkhead_saved_homes(bulkhead_lab_file: Path) -> Iterator["SavedHomes"]:
    from bulkhead.app.reusable import CachedHomes
    from bulkhead.app.sandbox_cache import SandboxCache

    with ExitStack() as stack:
        with _plain_failures():
            saved = CachedHomes(bulkhead.load(bulkhead_lab_file).file, SandboxCache(), stack)
            saved.deployed()  # pytest remembers a failure here, so a lab that does not deploy is tried only once.
        yield saved


@pytest.fixture(scope="session")
def _bulkhead_reusable(
    bulkhead_lab_file: Path, _bulkhead_saved_homes: "SavedHomes", tmp_path_factory: pytest.TempPathFactory
) -> Iterator["ReusableSandbox"]:
    from bulkhead.app.disposable import DisposableSandbox
    from bulkhead.app.reusable import ReusableSandbox

    with DisposableSandbox(bulkhead.load(bulkhead_lab_file).file, tmp_path_factory.mktemp("bulkhead")) as sandbox:
        yield ReusableSandbox(sandbox, _bulkhead_saved_homes)


@contextmanager
def _aws_settings_from(environment: Mapping[str, str]) -> Iterator[None]:
    """Replace this process's AWS settings, and boto3's default session, which may hold the user's own credentials."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in environment.items():
            # With BULKHEAD_SANDBOX set, Bulkhead refuses any lab that has `target: aws`.
            if name.startswith("AWS_") or name in ("BULKHEAD_SANDBOX", "NO_PROXY", "no_proxy"):
                patch.setenv(name, value)
        patch.setattr("boto3.DEFAULT_SESSION", None)
        yield


@contextmanager
def _plain_failures() -> Iterator[None]:
    """Report Bulkhead's own errors by their messages, as the command line does."""
    from bulkhead.errors import BulkheadError

    try:
        yield
    except BulkheadError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
