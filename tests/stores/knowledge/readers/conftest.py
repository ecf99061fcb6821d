import pytest

from airwing.stores.knowledge.readers import helper


@pytest.fixture
def in_process(monkeypatch):
    """Run the readers here and not in a helper process, so that they see what a test has patched."""
    monkeypatch.setattr(helper, "serving", True)
