import pytest

from airwing.stores.tenants import erasure
from support.serving import serving
from support.tenant_agents import AGENTS


@pytest.fixture(autouse=True)
def quick(own_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("EFFECTS_FILE", str(tmp_path / "effects.log"))
    monkeypatch.setattr(erasure, "SETTLE_SECONDS", 0)


@pytest.fixture
def client(connection):
    with serving(AGENTS, connection) as client:
        yield client
