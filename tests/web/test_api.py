"""The routes, over real HTTP."""

import asyncio
from base64 import b64encode
from urllib.parse import quote

import pytest

from airwing.client.blocking import THREAD, inner
from airwing.client.client import backend_of
from airwing.records import ToolCall
from airwing.stores.queue.submission import SubmitOptions
from airwing.testing.scripted import ScriptedModel
from airwing.tools import tool
from airwing.web.routes import inbox
from airwing.web.routes.job_bodies import NewJob
from airwing.workers import Agent
from support.agents import call, script
from support.redis_server import wait_until

NAMES = ["a/b", "/", "a/events", "x:*", ".", "..", "~..", "~bob", "a/../b", "%2F", "a b?c#d&e+f", "日本語 🛫"]


@tool(needs_approval=True)
def refund(cents: int) -> str:
    """Refund an order."""
    return f"refunded {cents}"


def agent(*replies):
    return Agent("a", model=ScriptedModel(replies), tools=[refund])


def echo(request):
    return request.messages[-1].content


def segment(name):
    return "~" + name if name.lstrip("~") in (".", "..") else quote(name, safe="")


def error_of(response):
    assert response.headers["content-type"] == "application/json"
    assert {name: set(value) for name, value in response.json().items()} == {"error": {"code", "message"}}
    return response.status_code, response.json()["error"]["code"]


def test_a_job_takes_every_argument_of_submit(serve, host):
    http = host(serve(agent(ToolCall("read_file", {"path": "page.html"}), echo)))
    same = {"agent": "a", "mode": "navigator", "session": "s", "knowledge": ["k"], "notebook": "n", "group": "g"}
    same |= {"priority": "high", "metadata": {"user": 42}}
    files = {"page.html": {"base64": b64encode(b"<p>From <b>bytes</b></p>").decode()}, "b.txt": "text"}
    rest = {"files": files, "limits": {"max_steps": 5}, "idempotency_key": "once", "delay": 0, "retention": 60}
    job = http.submit(**same, **rest, if_busy="reject")

    assert "From bytes" in http.output(job)
    info = http.get(f"/v1/jobs/{job}").json()
    assert info == http.client.job(job).info().to_dict()
    assert {name: info[name] for name in same} == same and info["limits"]["max_steps"] == 5
    assert http.submit(**same, **rest, if_busy="reject") == job
    assert error_of(http.post("/v1/jobs", json={"prompt": "Other.", **same, **rest})) == (409, "conflict")
    assert http.get(f"/v1/jobs/{job}/context?step=2").json() == http.client.job(job).context(2).to_dict()


def test_the_body_of_a_job_has_all_the_options_of_submit():

    assert NewJob.model_fields.keys() == {"prompt", *SubmitOptions.__annotations__}


def test_decisions_reach_the_job_and_a_childs_call_is_in_the_inbox(web, monkeypatch):
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__TOOL_GROUPS", "delegation,human")
    calls = [
        ToolCall("refund", {"cents": 1}),
        ToolCall("refund", {"cents": 2}),
        ToolCall("ask_user", {"question": "?"}),
    ]

    def results(request):
        return " | ".join(message.content for message in request.messages[-3:])

    http = web(agent(ToolCall("delegate", {"task": "Refund."}), calls, results, echo))
    parent = http.submit(agent="a", mode="navigator")
    [child] = wait_until(lambda: [job for job in http.walk("/v1/inbox", limit=1) if len(job["pending"]) == 3])
    assert child["parent"] == parent

    def decide(arguments, verb, **body):
        [call] = [call for call in child["pending"] if call["arguments"] == arguments]
        return http.post(f"/v1/jobs/{child['id']}/calls/{call['id']}/{verb}", json=body or None)

    assert error_of(decide({"question": "?"}, "approve")) == (400, "invalid_input")
    assert [decide({"cents": 1}, "approve").status_code for _ in range(2)] == [204, 204]
    assert error_of(decide({"cents": 1}, "deny")) == (409, "conflict")
    decide({"cents": 2}, "deny", reason="too much", by="ana").raise_for_status()
    decide({"question": "?"}, "answer", text="blue").raise_for_status()
    assert all(text in http.output(parent) for text in ("refunded 1", "too much", "blue"))
    assert http.walk("/v1/inbox") == []


def test_the_inbox_holds_a_job_that_still_runs(web):

    @tool
    async def slow() -> str:
        """Never ends."""
        await asyncio.Future()

    calls = [ToolCall("slow"), ToolCall("refund", {"cents": 1})]
    http = web(
        Agent("a", model=ScriptedModel([calls]), tools=[slow, refund]),
        Agent("b", model=ScriptedModel(lambda _: calls[1]), tools=[refund]),
    )
    jobs = {http.submit(agent=name) for name in "abbb"}
    wait_until(lambda: sorted(job["status"] for job in http.walk("/v1/inbox")) == ["running", *3 * ["waiting"]])
    for limit in (1, 2, 3, 4):
        assert sorted(job["id"] for job in http.walk("/v1/inbox", limit=limit)) == sorted(jobs)


def test_the_inbox_is_oldest_first_and_a_search_looks_at_only_so_many_jobs_a_request(web, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_SEARCHED_JOBS", 2)
    http = web(Agent("a", model=ScriptedModel(lambda _: ToolCall("refund", {"cents": 77})), tools=[refund]))
    jobs = []
    for session in ("x", "Émile", "y", "z", "émile 2"):
        jobs.append(http.submit(agent="a", session=session))
        wait_until(lambda: http.get("/v1/inbox").json()["total"] == len(jobs))
    listed = http.walk("/v1/inbox")
    assert [job["id"] for job in listed] == jobs
    assert all(job["created_at"] <= job["pending"][0]["asked_at"] for job in listed)
    first = http.get("/v1/inbox", params={"text": "ÉMILE"}).json()
    assert ([job["id"] for job in first["items"]], first["total"]) == ([jobs[1]], 5) and first["cursor"]
    for limit in (1, 2):
        assert [job["id"] for job in http.walk("/v1/inbox", text="émile", limit=limit)] == [jobs[1], jobs[4]]
    assert len(http.walk("/v1/inbox", text="77")) == 5 and not http.walk("/v1/inbox", text="78")


def test_the_inbox_works_on_a_store_without_its_index(web, monkeypatch):
    monkeypatch.setattr(inbox, "wait_keeper_of", lambda _: None)
    http = web(Agent("a", model=ScriptedModel(lambda _: ToolCall("refund", {"cents": 1})), tools=[refund]))
    jobs = [http.submit(agent="a") for _ in range(3)]
    wait_until(lambda: len(http.walk("/v1/jobs", status="waiting")) == 3)
    assert [job["id"] for job in http.walk("/v1/inbox", limit=2)] == jobs[::-1]
    assert http.get("/v1/inbox").json()["total"] is None


def test_a_result_says_why_there_is_none_and_a_retry_goes_on(web):
    http = web(agent(ToolCall("refund", {"cents": 1}), "done"))
    job = http.submit(agent="a", session="s")
    wait_until(lambda: http.walk("/v1/inbox"))
    assert error_of(http.get(f"/v1/jobs/{job}/result?timeout=0.05")) == (409, "job_unfinished")
    assert error_of(http.delete("/v1/sessions/s")) == (409, "session_busy")
    assert http.post(f"/v1/jobs/{job}/messages", json={"text": "Hurry."}).status_code == 204
    assert http.post(f"/v1/jobs/{job}/cancel").json()["status"] == "cancelled"
    assert error_of(http.get(f"/v1/jobs/{job}/result")) == (409, "job_cancelled")
    again = http.post(f"/v1/jobs/{job}/retry", json={"limits": {"max_steps": 7}}).json()
    assert again["limits"]["max_steps"] == 7 and http.output(again["id"]) == "done"
    assert error_of(http.get(f"/v1/jobs/{http.submit(agent='nobody')}/result?timeout=60")) == (409, "job_failed")


def test_a_session_is_read_forked_and_deleted(web):
    calls = [ToolCall("add_todo", {"item": "t"}), ToolCall("save_note", {"key": "k", "content": "c"})]
    calls += [ToolCall("write_file", {"path": "d/f.md", "content": text}) for text in ("one", "two")]
    http = web(agent(calls, "done"))
    http.output(http.submit(agent="a", mode="navigator", session="s"))

    events = http.walk("/v1/sessions/s/events", limit=3)
    assert events == [event.to_dict() for event in http.client.session("s").events()]
    assert http.walk("/v1/sessions/s/todos") == [{"item": "t", "done": False}]
    assert [note["content"] for note in http.walk("/v1/sessions/s/notes")] == ["c"]
    listed = {"path": "d/f.md", "version": 2, "size": 3, "media_type": "text/markdown", "has_text": True}
    assert http.walk("/v1/sessions/s/files") == [listed]
    assert http.get("/v1/sessions/s/files/d%2Ff.md?version=1").json()["text"] == "one"
    assert http.get("/v1/sessions/s/export").json()["events"] == events
    assert http.post("/v1/sessions/s/fork", json={"at": events[0]["id"], "name": "f"}).json() == {"id": "f"}
    assert http.delete("/v1/sessions/s").status_code == 204
    assert error_of(http.get("/v1/sessions/s/todos")) == (404, "not_found")
    assert [event["type"] for event in http.walk("/v1/sessions/f/events")] == ["job_started"]


def test_any_name_is_reachable_and_names_nothing_else(web):
    http = web()
    for name in NAMES:
        at = segment(name)
        job = http.submit(session=name, group=name, delay=600)
        assert [job["id"] for job in http.get(f"/v1/sessions/{at}/export").json()["jobs"]] == [job]
        assert http.patch(f"/v1/groups/{at}", json={"max_running": 2}).json()["name"] == name
        assert http.post(f"/v1/groups/{at}/cancel").json() == {"cancelled": 1}
        http.put(f"/v1/collections/{at}/documents/{at}", json={"text": name}).raise_for_status()
        assert http.client.knowledge(name).get(name) == name
        assert http.get(f"/v1/collections/{at}/documents/{at}").json() == {"key": name, "text": name}
        http.put(f"/v1/notebooks/{at}/notes/{at}", json={"content": "c"}).raise_for_status()
        assert http.client.notebook(name).keys() == [name]
        http.delete(f"/v1/notebooks/{at}/notes/{at}").raise_for_status()
        assert http.walk(f"/v1/notebooks/{at}/notes") == []
    assert http.walk("/v1/collections", limit=5) == sorted(NAMES)
    assert [job["session"] for job in http.walk("/v1/jobs", limit=5, status="cancelled")] == NAMES[::-1]


def test_the_fleet_and_its_metrics_are_shown(web):
    http = web(agent("done"))
    http.output(http.submit(agent="a"))
    assert [worker["id"] for worker in http.walk("/v1/workers")] == [worker.id for worker in http.client.workers()]
    assert [(queue["mode"], queue["depth"]) for queue in http.walk("/v1/queues")] == [("copilot", 0)]
    metrics = http.get("/metrics")
    assert metrics.headers["content-type"].startswith("text/plain") and '"succeeded"} 1' in metrics.text


def test_metrics_give_each_modes_workers_their_own_load(fleet, host):
    for worker in [fleet.fork("--mode", mode, wait=False) for mode in ("pilot", "copilot")]:
        fleet.ready(worker)
    http = host(fleet.client)
    http.submit(script(call("effect", label="a", gate="shut")), agent="actor", mode="pilot")
    lines = {'airwing_busy_slots{mode="pilot"} 1.0', 'airwing_busy_slots{mode="copilot"} 0.0'}
    wait_until(lambda: lines <= set(http.get("/metrics").text.splitlines()), 60)


def test_an_uploaded_document_is_read_as_an_ingested_one_is(web, tmp_path):
    http, folder = web(), tmp_path / "files"
    folder.mkdir()
    files = {"parts.csv": "part,price\nwing,5\n", "p.html": "<title>Flight</title><p>A wing, in the cafe\u0301.</p>"}
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
        body = {"base64": b64encode(text.encode()).decode()}
        http.put(f"/v1/collections/sent/documents/{name}", json=body).raise_for_status()
    http.client.knowledge("ingested").ingest(folder)
    sent, ingested = (
        {(hit.text, hit.title) for hit in http.client.knowledge(name).search("wing")} for name in ("sent", "ingested")
    )
    assert len(sent) == 2 and sent == ingested
    assert error_of(http.put("/v1/collections/sent/documents/e", json={"base64": ""})) == (400, "invalid_input")


def test_a_document_is_read_in_the_encoding_that_is_given(web):
    http, at, body = web(), "/v1/collections/c/documents/a.txt", {"base64": b64encode(b"\xa35").decode()}
    http.put(at, json=body | {"encoding": "cp1252"}).raise_for_status()
    assert http.get(at).json()["text"] == "£5"
    assert error_of(http.put(at, json=body | {"encoding": "klingon"})) == (400, "invalid_input")


def test_grep_stops_counting_far_past_its_page(web):
    http, at = web(), "/v1/collections/c"
    http.put(f"{at}/documents/d", json={"text": "a line\n" * 1_003}).raise_for_status()
    pages = [http.get(f"{at}/grep", params={"query": "line", "limit": limit}).json() for limit in (2, 3)]
    assert [(page["cursor"], page["total"]) for page in pages] == [("2", None), ("3", 1_003)]
    assert len(http.walk(f"{at}/grep", query="line", limit=1_000)) == 1_003


def test_documents_are_added_whole_and_found(web):
    http, at = web(), "/v1/collections/c"
    documents = [{"key": f"d{n}", "text": f"refund rule {n}"} for n in range(5)]
    refused = http.post(f"{at}/documents", json={"documents": [*documents, {"key": "empty"}]})
    assert error_of(refused) == (400, "invalid_input") and http.walk(f"{at}/documents") == []
    assert http.post(f"{at}/documents", json={"documents": documents}).json() == {"changed": 5}
    http.put(f"{at}/documents/p.html", json={"base64": b64encode(b"<h1>Wings</h1>").decode()}).raise_for_status()

    assert [hit["key"] for hit in http.get(f"{at}/search?query=wing").json()["items"]] == ["p.html"]
    assert [hit["key"] for hit in http.walk(f"{at}/grep", query="REFUND", limit=2)] == [f"d{n}" for n in range(5)]
    assert http.patch(at, json={"language": "none"}).json() == {"name": "c", "language": "none"}
    first = http.get(f"{at}/documents?limit=2").json()
    for key in first["items"]:
        http.delete(f"{at}/documents/{key}").raise_for_status()
    assert http.walk(f"{at}/documents", cursor=first["cursor"]) == ["d2", "d3", "d4", "p.html"]
    http.delete(at).raise_for_status()
    assert http.walk("/v1/collections") == []


def test_every_error_has_one_shape_and_names_its_cause(web):
    http, as_json = web(), {"content-type": "application/json"}

    def submit(**body):
        return http.post("/v1/jobs", json={"prompt": "p", **body})

    for response, status, words in [
        (submit(prompt=" "), 400, "prompt is empty"),
        (submit(sesion="s"), 400, "sesion: there is no such field"),
        (submit(model="openai:x", base_url="x"), 400, "base_url: there is no such field"),
        (submit(delay="5"), 400, "delay"),
        (submit(limits={"max_steps": 0}), 400, "max_steps"),
        (submit(files={"a": {"path": "notes.txt"}}), 400, "files.a"),
        (submit(files={"a": {"base64": "é!"}}), 400, "not base64"),
        (http.post("/v1/jobs", content="{", headers=as_json), 400, "JSON object"),
        (http.post("/v1/jobs", content='{"prompt": "p"}'), 400, "Content-Type"),
        (http.post("/v1/jobs", content="[" * 100_000, headers=as_json), 400, "JSON object"),
        (http.post("/v1/jobs", content='{"prompt": "p", "delay": NaN}', headers=as_json), 400, "delay"),
        (http.post("/v1/jobs", content='{"prompt": "p", "session": "\\ud800"}', headers=as_json), 400, "session"),
        (http.get("/v1/jobs?staus=failed"), 400, "staus"),
        (http.get("/v1/jobs?limit=1001"), 400, "1000"),
        (http.get("/v1/inbox?cursor=x"), 400, "not a cursor"),
        (http.get("/v1/jobs/%ff"), 400, "UTF-8"),
        (http.get("/v1/jobs/nope/events"), 404, "no job 'nope'"),
        (http.get("/v1/nope"), 404, "no such route"),
        (http.get("/static/%2e%2e/app.py"), 404, "no such route"),
        (http.delete("/v1/collections/c/documents/"), 404, "no such route"),
        (http.put("/v1/workers"), 405, "method"),
    ]:
        assert error_of(response)[0] == status and words in response.json()["error"]["message"], response.text
    assert http.walk("/v1/jobs") == []


def test_a_fault_of_the_servers_own_shows_no_secret(web, monkeypatch, caplog):
    async def broken():
        raise RuntimeError("bad " + "sk-0123456789")

    http = web()
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    monkeypatch.setattr(inner(http.client), "workers", broken)
    response = http.get("/v1/workers")
    assert error_of(response) == (500, "internal_error")
    assert "RuntimeError: bad ***" in caplog.text and "sk-0123456789" not in caplog.text + response.text


@pytest.mark.parametrize("header", [f"00-{'ab' * 16}-{'cd' * 8}-01", "nonsense"])
def test_a_traceparent_continues_into_the_job(web, header):
    http = web()
    job = http.post("/v1/jobs", json={"prompt": "p", "delay": 600}, headers={"traceparent": header}).json()["id"]
    stored = THREAD.wait(backend_of(inner(http.client)).stores.sessions.job(job))
    assert ("ab" * 16 in stored.spec.trace.get("traceparent", "")) == (header != "nonsense")
