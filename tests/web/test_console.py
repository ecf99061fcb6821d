"""The console, in headless Chromium."""

import asyncio
import dataclasses
import re
import signal
import threading
from pathlib import Path

from playwright.sync_api import expect

import airwing.web
from airwing.records import ModelReply, ToolCall
from airwing.testing import ScriptedModel
from airwing.tools import tool
from airwing.workers import Agent
from support.agents import FollowsScript, call, script
from support.redis_server import wait_until

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><b id=injected>bold</b>'


@tool(needs_approval=True)
def fetch(order: int, note: str) -> str:
    """Fetch a page."""
    return MARKUP


@tool(idempotent=True)
def dump(lines: int) -> str:
    """Give that many lines."""
    return "\n".join(f"line {n} of a long output" for n in range(lines))


ACTOR = Agent("actor", model=FollowsScript(), tools=[fetch, dump])


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_person_submits_watches_approves_and_reads_with_markup_left_inert(web, visit):
    seen = threading.Event()

    class Halting:
        name = "halting"

        async def reply(self, request, on_text):
            if request.messages[-1].role == "tool":
                return ModelReply(content=f"It says {request.messages[-1].content}")
            on_text("I will fetch")
            await asyncio.to_thread(seen.wait, 90)
            arguments = {"order": 2**53 + 1, "note": "pay\u202egnp\u3164\U000e0100\u2028"}
            return ModelReply(content="I will fetch it.", calls=(ToolCall("fetch", arguments),))

    page = visit(web(Agent("a", model=Halting(), tools=[fetch])))
    page.get_by_role("link", name="Submit your first job").click()
    page.get_by_label("Prompt", exact=True).fill(MARKUP)
    page.get_by_role("combobox", name="Agent").fill("a")
    page.get_by_label("Files").set_input_files(
        {"name": "mail.txt", "mimeType": "text/plain", "buffer": MARKUP.encode()}
    )
    press(page, "Submit job")

    expect(page.locator(".draft")).to_have_text("I will fetch")
    seen.set()
    expect(page.locator(".pending dd")).to_have_text([str(2**53 + 1), r"pay\u{202e}gnp\u{3164}\u{e0100}\u{2028}"])
    press(page, "Approve")
    expect(page.locator(".outcome.succeeded")).to_contain_text(f"It says {MARKUP}")
    page.locator(".call summary").click()
    expect(page.locator(".call .block")).to_have_text(MARKUP)
    press(page, "mail.txt")
    expect(page.locator("dialog pre")).to_have_text(MARKUP)
    assert page.locator("main img, main script, #injected").count() == 0
    assert page.evaluate("() => window.ran") is None


def test_the_chart_marks_what_shrank_the_context_and_opens_each_step(web, visit):
    rewind = ToolCall("dmail", {"action": "send", "checkpoint_id": 0, "message": "A dead end."})
    reads = [ToolCall("dump", {"lines": lines}) for lines in range(60, 130)]
    replies = [ToolCall("dump", {"lines": 5_000}), rewind, *reads, "Done.", "The fork is done."]
    http = web(Agent("a", model=ScriptedModel(replies), tools=[dump]))
    job = http.client.submit("Read.", agent="a", mode="navigator")
    steps = job.result().steps
    page = visit(http, f"#/jobs/{job.id}")
    chart = page.get_by_role("slider")
    expect(chart).to_have_attribute("aria-valuemax", str(steps))
    expect(chart.locator(".lane")).to_have_text(["Offloads", "Masks", "Rewinds"])
    assert page.locator(".entry").count() < steps

    chart.locator(".mark.rewind").click(force=True)
    expect(page.locator(".position")).to_have_text("Step 3")
    expect(page.locator(".message")).to_have_count(1 + len(job.context(3).messages))
    expect(page.locator(".message").last).to_contain_text("A dead end.")
    chart.press("PageDown")
    expect(chart).to_have_attribute("aria-valuetext", re.compile("Masked"))
    chart.press("Home")
    expect(page.locator(".message")).to_have_count(2)
    press(page, "In the timeline")
    expect(page.locator(".entry").first).to_contain_text("Step 1")
    page.get_by_label("Search the timeline").fill("line 128 of")
    expect(page.locator(".step strong").last).to_have_text(f"Step {steps - 1}")
    press(page, f"Context at step {steps - 1}")
    expect(page.locator(".position")).to_have_text(f"Step {steps - 1}")
    chart.hover()
    page.mouse.down()
    chart.hover(position={"x": 20, "y": 50})
    page.mouse.up()
    press(page, "Show all steps")

    chart.press("Home")
    chart.press("ArrowRight")
    expect(page.locator(".message")).to_have_count(1 + len(job.context(2).messages))
    press(page, "Fork from here")
    page.get_by_label("Prompt", exact=True).fill("Go another way.")
    press(page, "Fork and run")
    expect(page.get_by_role("heading", level=1)).to_have_text("Go another way.")
    fork = http.client.job(page.url.rpartition("/")[2])
    fork.result()
    assert fork.context(1).messages[:-1] == job.context(2).messages


def test_the_chart_marks_the_step_after_a_killed_worker(fleet, host, visit):
    lost = fleet.fork(AIRWING_LEASE_SECONDS="2")
    job = fleet.client.submit(script(call("lookup", label="a", gate="g"), "Done."), agent="actor")
    wait_until(fleet.effects, 60)
    page = visit(host(fleet.client), f"#/jobs/{job.id}")
    lost.signal_all(signal.SIGKILL)
    fleet.open_gate("g")
    fleet.fork()
    expect(page.locator(".outcome.succeeded")).to_be_visible()
    expect(page.locator(".entry.takeover").first).to_contain_text("took over")
    page.get_by_role("slider").locator(".mark.takeover").click(force=True)
    expect(page.locator(".position")).to_have_text("Step 2")


def test_the_inbox_takes_decisions_by_keyboard_and_keeps_what_is_being_typed(web, visit, monkeypatch):
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__TOOL_GROUPS", "delegation,human")
    http = web(dataclasses.replace(ACTOR, approval_seconds=600))
    page = visit(http, "#/new")
    expect(page.get_by_label("Prompt", exact=True)).to_be_focused()
    for key in ("Escape", "g", "i"):
        page.keyboard.press(key)
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    child = script(call("ask_user", question="Which colour?"))
    parent = http.submit(script(call("delegate", task=child)), agent="actor", mode="navigator")
    page.get_by_label("Your answer").fill("blue")
    other = http.submit(script(call("fetch", order=1, note="")), agent="actor")
    (reason := page.get_by_label("Reason, if you deny")).press("Enter")  # with no reason, it decides nothing
    reason.fill("Not today.")
    reason.press("Enter")
    expect(page.locator(".verdict")).to_be_focused()
    press(page, "Answer")
    assert "blue" in http.output(parent) and "Not today." in http.output(other)
    page.goto(f"{http.base_url}/#/jobs/{parent}")
    expect(page.locator(".stats")).to_contain_text("Tokens, with children")
    expect(page.locator(".side .pill")).to_have_text(["Succeeded"])


def test_jobs_are_listed_live_filtered_cancelled_and_retried(web, visit):
    http = web(ACTOR)
    page = visit(http)
    http.submit(script("Done."), agent="actor")
    late = http.submit(script("Late."), agent="actor", session="..", delay=600)
    expect(page.locator("tbody tr")).to_have_count(2)
    press(page, "Queued")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").press("Enter")
    expect(page).to_have_url(re.compile(late))
    http.client.job(late).send("In French.")
    press(page, "Cancel")
    press(page, "Cancel the job")
    expect(page.locator(".unread")).to_have_text("In French.UnreadKept for the session's next job")
    press(page, "Retry")
    expect(page.locator(".outcome.succeeded")).to_contain_text("Late.")
    expect(page.locator(".banner")).to_be_hidden()


def test_a_broken_stream_resumes_with_nothing_lost_or_doubled(web, visit):
    apps = []
    http = web(ACTOR, wrap=lambda app: apps.append(app) or app)
    job = http.submit(script(call("dump", lines=1), call("fetch", order=1, note=""), "Done."), agent="actor")
    page = visit(http, f"#/jobs/{job}")
    expect(page.get_by_text("Waiting for approval")).to_be_visible()
    with page.expect_request(re.compile(r"/events\?.*after=")):
        apps[0].state.stopping.set()
    apps[0].state.stopping.clear()
    page.get_by_label("Message").fill("Hurry up.")
    press(page, "Send")
    press(page, "Approve")
    expect(page.locator(".outcome.succeeded")).to_be_visible()
    expect(page.locator(".timeline").get_by_text("Hurry up.")).to_have_count(1)
    expect(page.locator(".step strong")).to_have_text(["Step 1", "Step 2", "Step 3"])


def test_a_key_opens_the_other_pages_and_stays_out_of_urls(web, visit, monkeypatch):
    monkeypatch.setenv("AIRWING_API_KEYS", "the-right-key")
    http, urls = web(ACTOR), []
    page = visit(http, "docs")
    page.get_by_text("Submit job").click()
    expect(page.locator(".route").first).to_contain_text("idempotency_key")
    page.on("request", lambda request: urls.append(request.url))
    page.get_by_role("link", name="Fleet").click()
    page.get_by_label("API key").fill("a-wrong-key")
    press(page, "Unlock")
    expect(page.get_by_text("does not know that key")).to_be_visible()
    page.get_by_label("API key").fill("the-right-key")
    press(page, "Unlock")
    expect(page.locator("tbody")).to_contain_text("actor")

    page.keyboard.type("gk")
    press(page, "Add documents")
    page.get_by_label("Collection").fill("a/b")
    text = f"Refunds are quick. {MARKUP}"
    page.get_by_label("Files").set_input_files({"name": "r.txt", "mimeType": "text/plain", "buffer": text.encode()})
    press(page, "Add")
    page.get_by_role("searchbox").fill("refund")
    expect(page.locator(".results .prose")).to_have_text(text)
    expect(page.locator("mark")).to_have_text("Refunds")
    assert urls and not any("-key" in url for url in urls)


def test_a_link_to_an_empty_collection_names_it_and_leaves_the_others_in_reach(web, visit):
    http = web()
    http.put("/v1/collections/handbook/documents/d", json={"text": "a line\n" * 2_000}).raise_for_status()
    page = visit(http, "#/knowledge?collection=default&how=grep&query=line")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    assert page.get_by_label("Collection").input_value() == "default"
    page.get_by_label("Collection").select_option("handbook")
    expect(page.locator(".results header")).to_have_text("100 of very many lines")


def test_no_script_parses_markup():
    scripts = list((Path(airwing.web.__file__).parent / "static").rglob("*.js"))
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|setHTML|\beval\(")
    assert scripts and [path.name for path in scripts if sinks.search(path.read_text())] == []
