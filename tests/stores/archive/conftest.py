import pytest

from support.archives import tiers_on
from support.fixtures import forking_fleet, invoke  # noqa: F401


@pytest.fixture(autouse=True)
def effects(own_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("EFFECTS_FILE", str(tmp_path / "effects.log"))


@pytest.fixture
def tiers(redis_server, namespace, database_url):
    with tiers_on(redis_server, namespace, database_url) as tiers:
        yield tiers


@pytest.fixture
def sqlite_tiers(redis_server, namespace, tmp_path):
    with tiers_on(redis_server, namespace, f"sqlite:///{tmp_path}/airwing.db") as tiers:
        yield tiers
