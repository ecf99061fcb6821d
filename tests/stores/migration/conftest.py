from pathlib import Path

import pytest

from support.fixtures import forking_fleet, invoke  # noqa: F401


@pytest.fixture
def use(monkeypatch, redis_server, namespace, tmp_path):
    """`use(blob_url=...)` makes these the only settings of stores. The record is read before every call."""
    monkeypatch.setattr("airwing.stores.migration.stranding.TRUST_SECONDS", 0)
    monkeypatch.setenv("AIRWING_REDIS_URL", redis_server.url)
    monkeypatch.setenv("AIRWING_NAMESPACE", namespace)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    (tmp_path / "bucket").mkdir()

    def use(**settings):
        for name in ("blob_url", "blob_store", "document_store", "note_store", "database_url"):
            monkeypatch.setenv(f"AIRWING_{name.upper()}", settings.get(name, ""))

    return use
