"""The routes behind the console's Markdown, conversations and job page."""

import pytest

from airwing.records import ModelError, ToolCall
from airwing.testing import ScriptedModel
from airwing.web.routes import conversations, inspection, markdown
from airwing.workers import Agent
from support.agents import actor, call, script


def parse(http, *texts):
    return http.post("/v1/markdown", json={"texts": texts})


def test_markdown_is_parsed_in_batches_within_its_limits(web, monkeypatch):
    http = web()
    table = "|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 330  # 66,000 cells
    deep = [">" * 30 + " a", "".join(f"{'  ' * n}- a\n" for n in range(15)), "**" * 30 + "a" + "**" * 30]
    first, source, *refused = parse(http, "# *A* <b>", "[1]: a.md", table, *deep).json()["items"]
    emphasis = {"type": "em", "tag": "em", "children": ["A"]}
    assert first == [{"type": "heading", "tag": "h1", "line": 0, "children": [emphasis, " <b>"]}]
    assert source[0]["children"] == ["[1]: a.md"]
    assert refused == [None] * 4

    long = "word " * 12 + "end"
    breaks = parse(http, f"{long}\nwrapped", "Dear all,\nhello", f"{long}\n**Next:** a", f"{long}  \na").json()["items"]
    assert [any(isinstance(n, dict) and n["tag"] == "br" for n in p["children"]) for (p,) in breaks] == [
        False,
        *[True] * 3,
    ]

    assert "limit is 100,000" in parse(http, "a" * 60_000, "b" * 60_000).json()["error"]["message"]
    assert parse(http, *["a"] * 101).status_code == 400
    lone = http.post("/v1/markdown", content=rb'{"texts": ["\ud800"]}', headers={"Content-Type": "application/json"})
    assert lone.json()["items"][0][0]["children"] == ["\ufffd"]
    monkeypatch.setattr(markdown, "MAX_CPU_SECONDS", -1)
    assert parse(http, "a").json()["items"] == [None]


@pytest.mark.parametrize(("entries", "scanned"), [(4, 5_000), (60, 3)])
def test_a_conversation_is_whole_whether_it_is_read_back_or_on(web, monkeypatch, entries, scanned):
    monkeypatch.setattr(conversations, "READ_PAGE", 3)
    monkeypatch.setattr(conversations, "PAGE_ENTRIES", entries)
    monkeypatch.setattr(conversations, "MAX_SCANNED_EVENTS", scanned)
    http, route = web(actor), "/v1/sessions/s/conversation"
    http.client.session("s").load([{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}])
    prompts = [script("One."), script(call("missing"), call("missing"), "Two."), script("Three.")]
    jobs = [http.submit(prompt, agent="actor", session="s") for prompt in prompts]
    http.output(jobs[-1])

    pages = [http.get(route).json()]
    while cursor := pages[0]["cursor"]:
        pages.insert(0, http.get(route, params={"cursor": cursor}).json())
    onward = [{"items": [], "last": "0"}]
    while onward[-1]["last"] != pages[-1]["last"]:
        onward.append(http.get(route, params={"after": onward[-1]["last"]}).json())
    assert len(pages) > 2
    for each in (pages, onward):
        items = [item for page in each for item in page["items"]]
        said = [text for item in items if (text := item.get("prompt") or item.get("content"))]
        assert said == ["Hi.", "Hello.", prompts[0], "One.", prompts[1], "Two.", prompts[2], "Three."]
        assert sum(item["tools"]["missing"] for item in items if item["type"] == "work") == 2
    assert {job["id"] for page in pages for job in page["jobs"]} == set(jobs)
    assert [http.get(f"{route}?{query}").status_code for query in ("cursor=1&after=1", "after=x")] == [400, 400]


def test_each_job_of_a_session_names_its_neighbours(web, monkeypatch):
    monkeypatch.setattr(inspection, "_NEAR_THE_END", 2)
    http = web()
    own = http.client.for_tenant("acme")
    ids = [None, *(own.submit("Later.", session="s", delay=600).id for _ in range(5)), None]
    http.submit(session="s", delay=600)  # the operator's session of that name
    for previous, job, following in zip(ids, ids[1:], ids[2:], strict=False):
        found = http.get(f"/v1/jobs/{job}/neighbours").json()
        assert [(found[side] or {}).get("id") for side in ("previous", "next")] == [previous, following]


def test_a_tenant_reads_its_own_history_without_the_operators_details_and_no_other_can(web):
    writes = [ToolCall("write_file", {"path": "a.md", "content": text}) for text in ("one", "three")]
    model = ScriptedModel([*writes, ModelError("The account acct-7 is closed.", "rejected")])
    http = web(Agent("assistant", model=model))
    job = http.client.for_tenant("acme").submit("Write.", session="s", mode="navigator")
    *_, end = job.events()
    own, other = (
        {"Authorization": f"Bearer {http.client.tenant(name).create_key('k').secret}"} for name in ("acme", "other")
    )
    routes = [f"/v1/sessions/s/{route}" for route in ("conversation", "context", "files/a.md/versions")]
    answers = [http.get(route, headers=own) for route in routes]
    assert "acct-7" in end.error and "acct-7" not in answers[0].text
    assert [each["role"] for each in answers[1].json()["messages"]] == ["user", *["assistant", "tool"] * 2]
    assert [(each["file"]["version"], each["file"]["size"]) for each in answers[2].json()["items"]] == [(2, 5), (1, 3)]
    assert http.get(routes[1], params={"at": int(end.id) + 1}, headers=own).status_code == 404
    assert {http.get(route, headers=other).status_code for route in [*routes, f"/v1/jobs/{job.id}/neighbours"]} == {404}
