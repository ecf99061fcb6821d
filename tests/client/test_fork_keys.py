"""A fork with an idempotency key is safe to repeat."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from airwing.client import Conflict
from airwing.client.session import AsyncSession
from airwing.testing import ScriptedModel
from airwing.workers import Agent


@pytest.fixture
def client(serve):
    client = serve(Agent("assistant", model=ScriptedModel(lambda request: "Done.")))
    client.submit("One.", session="s").result()
    return client


def test_a_repeat_gives_the_same_fork_and_any_other_call_conflicts(client):
    source = client.session("s")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: source.fork(name="f", idempotency_key="k").id, range(4))) == {"f"}
    assert source.fork(idempotency_key="k").id == source.fork(idempotency_key="k").id
    for name in "sf":
        client.submit("Two.", session=name).result()
    before = client.session("f").events()
    assert source.fork(name="f", idempotency_key="k").events() == before
    for other in ({}, {"idempotency_key": "other"}, {"idempotency_key": "k", "at": "1"}):
        with pytest.raises(Conflict, match="exists already"):
            source.fork(name="f", **other)
    with pytest.raises(Conflict):
        source.fork(name="s", idempotency_key="k")
    assert len(client.sessions()) == 3


def test_a_repeat_finishes_a_fork_that_broke_off_unless_a_job_took_the_name(client, monkeypatch):
    source = client.session("s")
    with monkeypatch.context() as patch:
        patch.setattr(AsyncSession, "_copy", lambda *_: 1 / 0)
        for name in ("f", "taken"):
            with pytest.raises(ZeroDivisionError):
                source.fork(name=name, idempotency_key="k")
    assert source.fork(name="f", idempotency_key="k").events() == source.events()
    client.submit("Mine.", session="taken").result()
    with pytest.raises(Conflict):
        source.fork(name="taken", idempotency_key="k")
