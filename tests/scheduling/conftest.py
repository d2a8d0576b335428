import pytest

from bulkhead.scheduling.leases.keeper import LeaseKeeper
from bulkhead.scheduling.leases.table import LeaseStore
from support.leases import ModelGate, new_table


@pytest.fixture(scope="module")
def caller(empty_sandbox):
    return empty_sandbox.caller()


@pytest.fixture
def table_name(caller):
    return new_table(caller)


@pytest.fixture
def keeper(caller, table_name):
    return LeaseKeeper(LeaseStore(lambda: caller, table_name, None), ModelGate())
