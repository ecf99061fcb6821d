"""Callbacks, edited approvals and progress, over HTTP and in the console."""

import threading

from playwright.sync_api import expect

from airwing.records import ToolCall
from airwing.tools import Callback, Sleep, ToolContext, tool
from airwing.web.routes import inbox
from airwing.workers import Agent
from support.serving import calling, parked, pending


@tool(needs_approval=True)
def refund(cents: int) -> str:
    """Refund an order."""
    return f"refunded {cents}"


def agent(name, *calls):
    tools = [refund, tool(lambda: Callback(), name="build"), tool(lambda: Sleep(86_400), name="nap")]
    return Agent(name, tools=tools, model=calling(*calls))


def test_a_callback_is_resolved_once(web):
    http = web(agent("a", ToolCall("build")))
    job = http.client.job(http.submit(agent="a"))
    url = f"/v1/jobs/{job.id}/calls/{parked(job, 'callback').call_id}/resolve"
    assert http.get("/v1/inbox").json()["items"] == []
    bodies = {}, {"result": {"ok": True}}, {"result": {"ok": True}}, {"result": "red", "is_error": True}
    assert [http.post(url, json=body).status_code for body in bodies] == [400, 204, 204, 409]
    assert http.output(job.id) == '{"ok": true}'


def test_an_approval_takes_arguments_and_a_second_denial_gets_the_first(web):
    http = web(agent("a", ToolCall("refund", {"cents": 9}), ToolCall("refund", {"cents": 8})))
    job = http.client.job(http.submit(agent="a"))
    edited, denied = (f"/v1/jobs/{job.id}/calls/{call.id}" for call in pending(job, 2))
    assert http.post(f"{edited}/approve", json={"arguments": {"cents": 1}, "by": "ann"}).status_code == 204
    assert "approved by ann" in http.post(f"{edited}/deny").json()["error"]["message"]
    denials = [http.post(f"{denied}/deny", json={"reason": reason, "by": reason[0]}) for reason in ("No", "No", "Why")]
    assert [response.status_code for response in denials] == [204, 204, 200]
    assert denials[2].json() == {"by": "N", "reason": "No"} and "refunded 1" in http.output(job.id)


def test_sleeping_jobs_do_not_hide_an_approval_in_the_inbox(web, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_SEARCHED_JOBS", 2)
    http = web(agent("a", ToolCall("refund", {"cents": 9})), agent("b", ToolCall("nap")))
    asking, *sleepers = (http.client.job(http.submit(agent=name)) for name in "abbb")
    assert pending(asking) and all(parked(job, "sleep") for job in sleepers)
    page = http.get("/v1/inbox").json()
    assert ([job["id"] for job in page["items"]], page["cursor"]) == ([asking.id], None)


def test_the_console_shows_progress_as_text_and_each_kind_of_wait(web, visit):
    seen = threading.Event()

    def export(ctx: ToolContext):
        """Export."""
        ctx.progress("<b>half</b> done")
        return seen.wait(60)

    calls = ToolCall("export"), ToolCall("build"), ToolCall("nap"), ToolCall("refund", {"cents": 9})
    http = web(Agent("a", tools=[export, *agent("a").tools], model=calling(*calls)))
    job = http.client.job(http.submit(agent="a"))
    page = visit(http, f"#/jobs/{job.id}")
    for text in ("<b>half</b> done", "Waits for a callback", "Sleeping"):
        expect(page.locator(".calls")).to_contain_text(text)
    seen.set()
    job.approve(pending(job)[0].id, arguments={"cents": 1})
    expect(page.locator(".calls")).to_contain_text("A person changed")
