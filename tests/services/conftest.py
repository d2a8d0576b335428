from dataclasses import dataclass

import pytest

from bulkhead.estate import live
from bulkhead.estate.parse import parse
from bulkhead.sandbox import clients
from bulkhead.sandbox.folder import SandboxRecord
from bulkhead.services.base.responses import GLOBAL, Responses
from support.commands import client
from support.planner import REGION, B, Planner
from support.saved import empty_sandbox_in


@pytest.fixture
def plan():
    return Planner()


@dataclass
class Cloud:
    """An empty sandbox in which no policy binds a call."""

    record: SandboxRecord

    def client(self, service, account=B):
        return client(f"http://127.0.0.1:{self.record.port}", account, service, self.record.token)

    def read(self, *services, account=B):
        """Return the estate that these services' listings find in an account. No call may fail."""
        caller = clients.caller(self.record, REGION, account_id=account, unchecked=True)
        parts = [
            live.read_some(caller, account, region, listings)
            for service in services
            for region, listings in ((REGION, service.regional), (GLOBAL, service.worldwide))
        ]
        assert [gap for part in parts for gap in part.gaps] == []
        return parse(Responses(response for part in parts for response in part.all))


@pytest.fixture(scope="session")
def cloud(tmp_path_factory):
    """One sandbox for all the services' tests, which tell their resources apart by name."""
    with empty_sandbox_in(tmp_path_factory.mktemp("services")) as sandbox:
        yield Cloud(sandbox.folder.record())
