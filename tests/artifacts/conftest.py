import pytest

from support.artifacts import Engineer


@pytest.fixture
def engineer(copy, monkeypatch):
    with Engineer(copy, monkeypatch) as engineer:
        yield engineer
