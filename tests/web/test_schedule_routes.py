"""Changing a schedule over HTTP."""

from dataclasses import replace

import pytest

from airwing.cli.connection import backend
from airwing.client import Limits
from airwing.client.blocking import THREAD
from airwing.stores.redis.schedules import ScheduleRecords
from support.schedules import YEARLY

ROUTE = "/v1/schedules/report"
OPTIONS = {"session": "s", "retention": 60, "encoding": "cp1252", "metadata": {"id": 2**63}, "knowledge": ["a,b"]}
FILES = {"a.txt": "A", "old.txt": "café".encode("cp1252"), "gone.txt": "G"}


@pytest.fixture
def http(web):
    http = web()
    http.client.schedule("report", "Go.", cron=YEARLY, files=FILES, limits=Limits(max_steps=3), **OPTIONS)
    return http


def definition(http):
    return THREAD.wait(backend(http.client).stores.sessions.schedules.definition("report"))[0]


def test_a_change_keeps_all_that_it_does_not_name(http):
    before = definition(http)
    assert http.patch(ROUTE, json={}).status_code == 200 and definition(http) == before
    files = {"gone.txt": None, "new.txt": {"base64": "Tg=="}}
    change = {"cron": "@daily", "session": None, "limits": {"max_cost": 2}, "files": files}
    info = http.patch(ROUTE, json=change).json()
    assert (info["prompt"], info["cron"], info["next_at"][11:16]) == ("Go.", "@daily", "00:00")
    kept = {name: value for name, value in OPTIONS.items() if name != "session"}
    assert info["options"] == kept | {"limits": {"max_cost": 2}, "files": ["a.txt", "old.txt", "new.txt"]}
    assert definition(http).files == {"a.txt": "A", "old.txt": before.files["old.txt"], "new.txt": "N"}

    for bad, why in [({"prompt": None}, "`prompt`"), ({"cron": "often"}, "five fields"), ({"timezone": "X"}, "'X'")]:
        answer = http.patch(ROUTE, json=bad)
        assert answer.status_code == 400 and why in answer.json()["error"]["message"]
    assert http.patch(ROUTE, json={}, headers={"airwing-tenant": "acme"}).status_code == 404


@pytest.mark.parametrize("deleted", [False, True])
def test_a_change_does_not_undo_one_that_came_between_its_read_and_its_write(http, monkeypatch, deleted):
    read = ScheduleRecords.definition

    async def read_and_lose_the_race(records, name):
        monkeypatch.setattr(ScheduleRecords, "definition", read)
        seen = await read(records, name)
        other = replace(seen[0], prompt="Other.")
        await (records.delete(name) if deleted else records.save(name, other, lambda _: 2**42))
        return seen

    monkeypatch.setattr(ScheduleRecords, "definition", read_and_lose_the_race)
    assert http.patch(ROUTE, json={"cron": "@daily"}).status_code == (404 if deleted else 200)
    assert [(s.prompt, s.cron) for s in http.client.schedules()] == ([] if deleted else [("Other.", "@daily")])


def test_only_a_key_that_manages_can_set_the_retention_of_a_named_session(http):
    key = {"authorization": f"Bearer {http.client.tenant('acme').create_key('k', ['read', 'submit']).secret}"}
    body = {"prompt": "Go.", "cron": YEARLY, "session": "s"}
    assert http.put(ROUTE, json=body | {"retention": 1}, headers=key).status_code == 403
    assert http.put(ROUTE, json=body, headers=key).status_code == 200
    assert http.patch(ROUTE, json={"retention": 1}, headers=key).status_code == 403
    assert http.patch(ROUTE, json={"retention": 1, "session": None}, headers=key).status_code == 200
    assert http.patch(ROUTE, json={"session": "s"}, headers=key).status_code == 403
