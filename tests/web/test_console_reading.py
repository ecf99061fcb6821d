"""Reading and going on with jobs and sessions, in headless Chromium."""

import asyncio
import re
import threading

import pytest
from playwright.sync_api import expect

from airwing.records import Limits, ModelError, ModelReply, ToolCall, Usage
from airwing.records.usage import DEFAULT_MAX_STEPS
from airwing.testing import ScriptedModel
from airwing.tools import tool
from airwing.workers import Agent
from support.agents import FollowsScript, call, script
from support.axe import assert_accessible
from support.redis_server import wait_until
from support.sample_files import image

PHONE = {"width": 390, "height": 844}
CODE = 'print("<b>")'
ANSWER = f"""# Refunds

They take five days [1]. <img src=x onerror="window.ran=1"> See [the bank](https://bank.example@evil.example/a),
[a script](javascript:alert(1)), [a share](smb://files.example/a) and [the report](out/report.md#top).

| region | orders |
| --- | ---: |
| North | 1,204 |

```python
{CODE}
```

- [x] Count the orders

![the chart](chart.png) ![a pixel](https://tracker.example/p.png)
"""
FINAL = "# Final\n\n![beside the folder](../chart.png)"


@pytest.fixture
def screen():
    return {"permissions": ["clipboard-read", "clipboard-write"]}


@tool(needs_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    return "Refunded."


@tool
def crash(note: str) -> str:
    """Fail."""
    return {}["in the traceback"]


@tool(idempotent=True)
async def think(n: int) -> int:
    """Do nothing."""
    return n


ACTOR = Agent("actor", model=FollowsScript(), tools=[refund, think])


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def shown_job(http, page, other_than):
    expect(page.locator(".crumbs code")).not_to_have_text(other_than.id)
    return http.client.job(page.locator(".crumbs code").text_content())


def lose_reply(page, pattern):
    """The server takes the next such POST, and the page never hears of it."""

    def lose(route):
        if route.request.method != "POST" or lost:
            return route.fallback()
        lost.append(route.fetch())
        return route.abort()

    lost = []
    page.route(pattern, lose)


def check_on_a_dark_phone(page):
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
    assert_accessible(page)


def test_an_answer_is_formatted_inert_and_leads_to_its_passages_and_files(web, visit):
    writes = [ToolCall("write_file", {"path": "out/report.md", "content": text}) for text in ("# Draft", FINAL)]
    http = web(Agent("a", model=ScriptedModel([ToolCall("search_knowledge", {"query": "refund"}), *writes, ANSWER])))
    http.client.knowledge().add("refunds.md", "A refund takes five days.")
    job = http.client.submit("Report.", agent="a", mode="navigator", files={"chart.png": image()})
    job.result()
    page = visit(http, f"#/jobs/{job.id}")  # which fails the test on a request to any other server
    result, copied = page.locator(".outcome"), "() => navigator.clipboard.readText()"
    expect(result.get_by_role("heading", name="Refunds")).to_be_visible()
    expect(result.locator("td.right")).to_have_text("1,204")
    expect(result).to_contain_text('<img src=x onerror="window.ran=1">')
    expect(result).to_contain_text("the bank (https://bank.example@evil.example/a)")
    expect(result).to_contain_text("a share (smb://files.example/a)")
    links = result.locator("a").evaluate_all("links => links.map((link) => link.href)")
    assert links == ["https://bank.example@evil.example/a", "https://tracker.example/p.png"]
    press(result, "Copy the code")
    expect(result.get_by_text("Copied")).to_be_visible()
    assert page.evaluate(copied) == CODE
    expect(result.get_by_role("img", name="the chart")).to_have_attribute("width", "64")
    expect(result.locator(".task").get_by_role("img")).to_have_accessible_name("Done")
    assert page.locator("main img").count() == 0
    assert_accessible(page)

    result.get_by_role("button", name="[1]", exact=True).press("Enter")
    expect(page.locator("dialog .block")).to_have_text("A refund takes five days.")
    press(page, "Open the document in default")
    expect(page.locator("dialog mark")).to_have_text("A refund takes five days.")
    for _ in range(2):
        page.get_by_role("button", name="Close").last.click()
    press(result, "the report")
    expect(page.locator("dialog h3")).to_have_text("Final")
    expect(page.get_by_role("img", name="beside the folder")).to_be_visible()
    page.get_by_label("Version").select_option("1")
    expect(page.locator("dialog h3")).to_have_text("Draft")
    download = page.get_by_role("button", name="Download")
    assert download.bounding_box()["y"] < page.locator(".preview").bounding_box()["y"]
    with page.expect_download() as saved:
        download.click()
    assert saved.value.path().read_text() == "# Draft"
    press(page, "Close")

    check_on_a_dark_phone(page)
    press(page, "Files 2")
    file = page.locator(".side").get_by_role("button", name="report.md")
    assert file.bounding_box()["y"] < result.bounding_box()["y"] < page.locator(".chart").bounding_box()["y"]
    press(result, "Source")
    assert result.locator("pre").text_content() == ANSWER
    press(result, "Copy the text")
    wait_until(lambda: page.evaluate(copied) == ANSWER)


def test_a_long_reply_keeps_its_start_and_the_box_and_a_message_shows_as_unread(web, visit):
    gates, parts = [threading.Event(), threading.Event()], [f"## Part {n}\n\n{'Words. ' * 20}\n\n" for n in range(60)]

    class Writer:
        name = "writer"

        async def reply(self, request, on_text):
            if len(request.messages) > 1:
                return ModelReply(content="Shorter.")
            for gate, text in zip(gates, ["".join(parts)[:4000], "".join(parts)[4000:]], strict=True):
                on_text(text)
                await asyncio.to_thread(gate.wait, 90)
            return ModelReply(content="".join(parts))

    http = web(Agent("a", model=Writer()))
    job = http.client.submit("Write.", agent="a")
    page = visit(http, f"#/jobs/{job.id}")
    expect(page.locator(".draft h4").first).to_have_text("Part 0")
    gates[0].set()
    expect(page.locator(".draft h4")).to_have_text([f"Part {n}" for n in range(60)])
    expect(page.locator(".draft p")).to_have_text([" ".join(["Words."] * 20)] * 60)
    page.wait_for_function("() => document.querySelector('.writing').scrollTop > 1000")
    expect(box := page.get_by_label("Message")).to_be_in_viewport(ratio=1)

    box.fill("Be brief.")
    lose_reply(page, "**/messages")
    box.press("Control+Enter")
    expect(page.locator(".composer .problem")).to_be_visible()
    expect(page.locator(".unread")).to_contain_text("Be brief.Unread")
    gates[1].set()
    expect(page.locator(".outcome.succeeded")).to_contain_text("Shorter.")
    expect(page.locator(".unread")).to_be_hidden()
    press(page, "Send")  # the job has ended, and the repeat must not start another
    expect(box).to_be_empty()
    assert len(http.client.jobs()) == 1 and [event.type for event in job.events()].count("message_added") == 1


def test_a_failed_job_can_be_searched_and_inspected_and_has_exact_totals(web, visit):
    usage = Usage(input_tokens=1_234_567, output_tokens=89, cost=0.123456)
    crashes = ModelReply(calls=(ToolCall("crash", {"note": 'say "hi"\u202e'}),), usage=usage, summed=True)
    refusal = ModelError("The content filter refused it.", "rejected")
    summary = ModelReply(content="Much was said.", usage=Usage(input_tokens=4_321, output_tokens=5, cost=0.000789))
    http = web(Agent("a", model=ScriptedModel([crashes, refusal, refusal, summary, "Done."]), tools=[crash]))
    job, first = (http.client.submit(prompt, agent="a", session="s") for prompt in ("Go.", "Go on."))
    list(first.events())
    page = visit(http, f"#/jobs/{job.id}")
    expect(page.locator(".spent dd")).to_have_text(["1,234,567", "89", "$0.123456"])
    for text in ['return {}["in the', r'say "hi"\u{202e}']:
        page.get_by_label("Search the timeline").fill(text)
        expect(page.locator(".entry")).to_have_count(1)
        expect(page.locator(".call[open] .detail")).to_contain_text(text)
    press(page, "Oldest first")
    press(page, "Inspect the request")
    page.reload()
    expect(page.locator(".message .role")).to_have_text(["Instructions", "User", "Assistant", "crash"])
    expect(page.locator(".overview")).to_contain_text("The content filter refused it.")
    press(page, "Timeline")
    expect(page.locator(".entry").first).to_contain_text("Job failed")

    page.get_by_role("link", name="Followed by Go on.").click()
    expect(page.get_by_role("link", name="Follows Go.")).to_be_visible()
    press(page, "What the model saw")
    expect(page.locator(".position")).to_have_text("Step 1, no reply")
    expect(page.locator(".message").last).to_contain_text("Go on.")

    http.client.session("long").load([{"role": role, "content": "word " * 80} for role in ["user", "assistant"] * 150])
    long = http.client.submit("Sum up.", agent="a", session="long", mode="navigator")
    page.goto(f"{http.base_url}/#/jobs/{long.id}")
    expect(page.locator(".entry.summary")).to_contain_text("4,321 in, 5 out · $0.000789")
    expect(page.get_by_role("row", name="Summaries")).to_have_text("Summaries4,326$0.000789")


def test_a_summary_without_usage_is_found_only_by_what_it_shows(web, visit):
    http = web(Agent("a", model=ScriptedModel([ModelError("Refused.", "rejected"), "Done."])))
    http.client.session("long").load([{"role": role, "content": "word " * 80} for role in ["user", "assistant"] * 150])
    page = visit(http, f"#/jobs/{http.client.submit('Sum up.', agent='a', session='long', mode='navigator').id}")
    for text, count in (("from excerpts", 1), ("false", 0)):
        page.get_by_label("Search the timeline").fill(text)
        expect(page.locator(".entry.summary")).to_have_count(count)


def test_a_retry_raises_its_limit_and_a_fork_is_like_its_own_job_and_each_is_made_once(web, visit):
    http = web(ACTOR, Agent("capped", model=FollowsScript(), limits=Limits(max_steps=1)))
    own = {"knowledge": ["a"], "priority": "high", "limits": Limits(max_steps=1, max_cost=5)}
    job = http.client.submit(script(call("missing"), "Done."), agent="actor", session="s", **own)
    page = visit(http, f"#/jobs/{job.id}")
    press(page, "Retry")
    expect(page.get_by_label("Steps")).to_have_value("2")
    page.get_by_label("Steps").fill("7")
    press(page, "Retry with these limits")
    retry = shown_job(http, page, other_than=job)
    assert retry.info().limits == Limits(max_steps=7, max_cost=5)
    retry.result()
    replay = retry.replay()
    expect(page.get_by_role("link", name=f"Replayed as {replay.id[:8]}")).to_have_attribute(
        "href", f"#/jobs/{replay.id}"
    )
    later = {"knowledge": "b", "knowledge_filter": {"team": "x"}, "notebook": "shared"}
    http.client.submit(script("Later."), session="s", **later).result()

    page.get_by_role("link", name="Retry of").click()
    expect(page.get_by_role("link", name="Retried as")).to_be_visible()
    expect(page.locator(".outcome.failed")).to_be_visible()
    press(page, "Fork")
    page.get_by_label("Prompt").fill(script("Forked."))
    lose_reply(page, "**/v1/jobs")
    press(page, "Fork and run")
    expect(page.locator("dialog .problem")).to_be_visible()
    page.reload()
    expect(page.get_by_role("link", name="Forked as")).to_be_visible()
    press(page, "Fork")
    press(page, "Fork and run")
    fork = shown_job(http, page, other_than=job).info()
    assert (fork.knowledge, fork.knowledge_filter, fork.notebook, fork.priority) == (("a",), {}, None, "high")
    assert [made.origin_kind for made in job.derived()] == ["fork", "retry"]
    assert len([session for session in http.client.sessions() if session.id != replay.info().session]) == 2
    expect(page.get_by_role("link", name="Forked from")).to_have_attribute("href", f"#/jobs/{job.id}")

    http.client.group("g", max_cost=0.01)
    capped = http.client.submit(script(call("missing"), "Done at last."), agent="actor", group="g")
    page.goto(f"{http.base_url}/#/sessions/{capped.id}")
    press(page, "Retry")
    page.get_by_label("The group's cap").fill("2.5")
    press(page, "Retry with these limits")
    expect(page.locator(".reply")).to_contain_text("Done at last.")
    assert http.client.group("g").info().max_cost == 2.5

    # The default of 200 steps can be raised. An agent's own limit cannot.
    fixed = http.client.submit(script(call("missing"), "Done."), agent="capped")
    page.goto(f"{http.base_url}/#/jobs/{fixed.id}")
    expect(page.locator(".outcome.failed")).to_be_visible()
    press(page, "Retry")
    expect(page.locator("dialog .warning")).to_contain_text("cannot be given more")
    endless = http.client.submit(script(*(call("think", n=n) for n in range(DEFAULT_MAX_STEPS))), agent="actor")
    page.goto(f"{http.base_url}/#/jobs/{endless.id}")
    expect(page.locator(".outcome.failed")).to_contain_text(f"{DEFAULT_MAX_STEPS} steps")
    expect(page.locator("h1")).to_have_text(f"{endless.info().title}…")
    press(page, "Retry")
    expect(page.get_by_label("Steps")).to_have_value(str(2 * DEFAULT_MAX_STEPS))


def test_a_session_reads_as_one_conversation_and_goes_on_in_place(web, visit):
    http = web(ACTOR)
    history = [{"role": role, "content": f"*{role} {n}*"} for n in range(50) for role in ("user", "assistant")]
    http.client.session("source").load(history)
    first = http.client.submit(script(call("missing"), "**First.**"), agent="actor", session="source")
    first.result()
    http.client.session("source").fork(name="a/b")
    page = visit(http, "#/sessions")
    expect(page.locator("tbody a")).to_have_text(["a/b", "source"])
    assert_accessible(page)
    page.get_by_role("searchbox").fill("A/")
    page.locator("tbody a").press("Enter")
    expect(page.locator(".reply strong")).to_be_in_viewport()
    expect(page.get_by_role("link", name="In session source")).to_be_visible()
    assert page.locator(".reply").count() < 50
    press(page, "Show earlier messages")
    expect(page.locator(".reply em")).to_have_text([f"assistant {n}" for n in range(50)])
    expect(page.locator(".said .prose").first).to_have_text("*user 0*")
    page.locator(".work > details > summary").click()
    expect(page.locator(".work .call")).to_contain_text("Error")

    box, prompt = page.get_by_label("Message"), script(call("refund", order=7), "Second.")
    page.get_by_role("button", name="Skip to the end").press("Enter")
    expect(box).to_be_focused()
    box.fill(prompt)
    lose_reply(page, "**/v1/jobs")
    press(page, "Send")
    expect(page.locator(".pending")).to_be_visible()
    page.reload()
    expect(box).to_have_value(prompt)
    press(page, "Send")  # a job runs now, and the repeat must not steer it
    expect(box).to_be_empty()
    box.fill("Hurry.")
    press(page, "Send")
    expect(page.locator(".unread li")).to_have_text([re.compile("^Hurry.Unread")])
    check_on_a_dark_phone(page)
    page.get_by_role("button", name="Approve").press("Enter")
    expect(page.locator(".reply").last).to_contain_text("Second.")
    expect(page.locator(".turns > li").last).to_contain_text("2 steps")
    expect(page.locator(".turns .aside")).to_have_text("Approved by console")
    expect(page.locator(".turns .said .prose").last).to_have_text("Hurry.")
    assert len(http.client.jobs()) == 2

    http.client.submit("Never.", session="a/b", delay=600).cancel()
    expect(page.locator(".turns > li").last).to_contain_text("Never.Cancelled")
