"""The console's forms, Jobs, Inbox, Knowledge and Fleet. Each test is one visit, since a page is costly to open."""

import asyncio
import re
import socket
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from airwing.client import Client
from airwing.client.blocking import inner
from airwing.client.client import backend_of
from airwing.records import WorkerInfo
from airwing.records.transitions import Lease, Ready
from airwing.tools import tool
from airwing.workers import Agent
from support.agents import FollowsScript, call, script
from support.axe import assert_accessible
from support.redis_server import wait_until
from support.serving import serving

PHONE = {"width": 390, "height": 844}


@tool(needs_approval=True)
def refund(order: int, note: str = "", cents: int = 0) -> str:
    """Refund an order."""
    return f"{order} {note!a} {cents}"


CLERK = Agent("clerk", model=FollowsScript(), tools=[refund], description="Handles refunds.")


@pytest.fixture
def idle(host, redis_server, namespace):
    """A server on Redis with no worker."""
    with Client(redis_server.url, namespace=namespace) as client:
        yield host(client)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def text_file(name, text="Some text."):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def hold(page, pattern):
    """The list to which requests are added, unanswered, from now on."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def first_of(page, held):
    return wait_until(lambda: page.evaluate("0") or (held and held[0]))


def assert_usable(page, scheme):
    """axe finds nothing serious in this theme, and the page fits a phone."""
    size = page.viewport_size
    page.emulate_media(color_scheme=scheme)
    assert_accessible(page)
    page.set_viewport_size(PHONE)
    assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"]
    page.set_viewport_size(size)


def test_new_job_offers_what_workers_have_warns_and_submits_once_though_the_reply_is_lost(web, visit):
    http = web(CLERK)
    http.client.knowledge("handbook").add("a", "Text.")
    page = visit(http, "#/new?knowledge=handbok")
    page.get_by_label("Prompt", exact=True).fill(script("Done."))
    page.get_by_role("combobox", name="Agent").fill("clekr")
    page.get_by_role("radio", name="pilot", exact=True).check()
    page.get_by_label("Files").set_input_files(text_file("order.txt"))
    expect(page.locator(".warnings li")).to_have_text(
        [
            "No worker has the agent “clekr”. Did you mean “clerk”?",
            "Mode pilot cannot read files, so the model will not see “order.txt”.",
            "Mode pilot cannot search knowledge.",
            "There is no collection “handbok”. Did you mean “handbook”?",
        ]
    )
    assert_usable(page, "light")
    button(page, "clerk").click()
    page.get_by_label("handbok").uncheck()
    (copilot := page.get_by_role("radio", name="copilot")).check()
    expect(copilot).to_have_accessible_description(re.compile("searches knowledge, reads files"))
    expect(page.get_by_text("Handles refunds.")).to_be_visible()
    expect(page.locator(".warnings")).to_have_count(0)
    (fold := page.get_by_text("Limits and more")).click()
    (steps := page.get_by_label("Max steps")).fill("0")
    fold.click()
    button(page, "Submit job").click()
    expect(steps).to_be_focused()
    steps.fill("")

    page.get_by_role("link", name="Fleet").click()
    expect(page.locator("h1")).to_have_text("Fleet")
    page.go_back()
    expect(page.get_by_text("Choose the files again: order.txt")).to_be_visible()
    page.route("**/v1/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_label("Prompt", exact=True).press("Control+Enter")
    expect(page.locator("form .problem")).to_have_text("The server does not answer.")
    page.reload()
    button(page, "Submit job").click()
    (job,) = http.client.jobs()
    expect(page).to_have_url(re.compile(job.id))
    assert [(each.title, each.agent, each.mode) for each in http.client.jobs()] == [(job.title, "clerk", "copilot")]

    # The same words again are a new job, and its late reply takes nobody from what they are typing.
    page.go_back()
    expect(prompt := page.get_by_label("Prompt", exact=True)).to_have_value("")
    prompt.fill(job.title)
    held = hold(page, "**/v1/jobs")
    button(page, "Submit job").dblclick()
    prompt.select_text()
    page.keyboard.insert_text("The next one")
    first_of(page, held).continue_()
    expect(page.locator(".toast")).to_contain_text("Submitted job")
    expect(prompt).to_have_value("The next one")
    assert len(held) == 1 and len(http.client.jobs()) == 2


def test_a_draft_outlasts_its_key_runs_no_shortcut_and_is_hidden_from_another_tenant(web, visit, monkeypatch):
    monkeypatch.setenv("AIRWING_API_KEYS", "the-operators-key")
    http = web(CLERK)
    acme, other = http.client.tenant("acme"), http.client.tenant("other")
    first, second, foreign = acme.create_key("a"), acme.create_key("b"), other.create_key("c")
    page = visit(http, "#/new")

    def unlock(key):
        page.get_by_label("API key").fill(key.secret)
        button(page, "Unlock").click()
        return page.get_by_label("Prompt", exact=True)

    def revoke(tenant, key):
        tenant.revoke_key(key.id)
        page.evaluate("() => import('./static/js/api.js').then(({ get }) => get('me')).catch(() => {})")
        expect(page.get_by_label("API key")).to_be_focused()

    prompt = unlock(first)
    page.evaluate("() => void (performance.now = () => 0)")  # however slow the machine, the typing has no pause
    prompt.press_sequentially("Half a")
    revoke(acme, first)
    page.keyboard.type(" long jobb")
    page.keyboard.press("Backspace")
    expect(page.get_by_label("API key")).to_have_value("")
    page.mouse.click(600, 10)
    expect(unlock(foreign)).to_have_value("")
    revoke(other, foreign)
    expect(unlock(second)).to_have_value("Half a long job")


def test_jobs_are_found_by_prompt_time_metadata_and_part_of_a_name_and_back_keeps_the_place(idle, visit):
    def submit(number):
        return idle.client.submit(
            f"Ticket {number}.", agent="clerk", metadata={"n": number, "odd": "yes" if number % 2 else "no"}
        )

    for number in range(60):
        submit(number)
    page = visit(idle)
    titles = page.locator("tbody a")
    button(page, "Show older jobs").click()
    (link := page.get_by_role("link", name="Ticket 2.")).focus()
    top = link.bounding_box()["y"]
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Ticket 2.")
    for number in range(60, 65):
        submit(number)
    page.go_back()
    expect(link).to_be_focused()
    assert (titles.count(), link.bounding_box()["y"]) == (65, pytest.approx(top, abs=1))

    page.keyboard.press("/")
    page.keyboard.insert_text("TICKET 6")
    expect(titles).to_have_text([f"Ticket {number}." for number in (64, 63, 62, 61, 60, 6)])
    button(page, "Filters").click()
    page.get_by_label("Metadata").fill("n")
    expect(page.locator(".searching")).to_contain_text("Write metadata as")
    page.get_by_label("Metadata").fill("n=61, odd=yes")
    page.get_by_label("Created").select_option("The last hour")
    page.get_by_label("Agent").fill("CLE")
    button(page, "agent clerk").click()
    expect(titles).to_have_text(["Ticket 61."])
    assert "hours=1" in page.url
    assert_usable(page, "dark")
    page.get_by_label("Until").fill(f"{datetime.now() - timedelta(days=2):%Y-%m-%dT%H:%M}")
    expect(page.get_by_text("No job matches")).to_be_visible()
    assert re.search(r"text=TICKET\+6&agent=clerk&metadata=.*&until=.*Z$", page.url)
    page.get_by_label("Session", exact=True).fill("a-tenants")
    expect(page.get_by_text("name the tenant too")).to_be_visible()
    page.get_by_role("searchbox").fill(job_id := idle.client.jobs(limit=1)[0].id)
    expect(page.get_by_role("link", name="Open the job")).to_have_attribute("href", f"#/jobs/{job_id}")


def test_the_server_stops_a_search_that_its_caller_has_abandoned(idle, monkeypatch):
    states = []

    async def endless(*_):
        states.append("reading")
        try:
            await asyncio.Future()
        finally:
            states.append("stopped")

    monkeypatch.setattr(backend_of(inner(idle.client)).stores.sessions, "find_jobs", endless)
    with socket.create_connection((idle.base_url.host, idle.base_url.port)) as caller:
        caller.sendall(b"GET /v1/jobs?text=a HTTP/1.1\r\nHost: localhost\r\n\r\n")
        wait_until(lambda: states)
        assert states == ["reading"]
    wait_until(lambda: states == ["reading", "stopped"])


def test_the_inbox_pages_searches_edits_and_keeps_the_focus_and_a_typed_reason(host, connection, visit):
    def submit(order):
        steps = script(call("refund", order=order, note=f"pay\u202e{order}", cents=5))
        return client.submit(steps, agent="clerk", session=f"ticket-{order}")

    with serving([CLERK], connection) as client:
        http, first = host(client), submit(2**53 + 1)
        wait_until(lambda: first.info().pending)
        for order in range(52):
            submit(order)
        wait_until(lambda: http.get("/v1/inbox?limit=1").json()["total"] == 53)
        page = visit(http, "#/inbox")
        cards = page.locator(".pending")
        expect(page.locator(".paging")).to_contain_text("The first 50 of 53 waiting jobs")
        expect(page.locator(".rail .count")).to_have_text("53")
        expect(cards.first).to_contain_text(re.compile(f"Asked (just now|. min ago) · Session ticket-{2**53 + 1}"))
        page.locator(".paging button").press("Enter")
        expect(cards.nth(50)).to_be_focused()
        expect(cards).to_have_count(53)

        page.locator('.pending:has(a[href*="ticket-51"]) input').fill("Too mu")
        button(cards.first, "Edit").press("Enter")
        editor = page.locator("dialog")
        expect(editor.get_by_label("note")).to_have_value(f'"pay\\u202e{2**53 + 1}"')
        editor.get_by_label("cents").fill("seven")
        page.keyboard.press("Control+Enter")
        expect(editor.locator(".problem")).to_contain_text("The value of cents must be JSON")
        editor.get_by_label("cents").fill("7")
        page.keyboard.press("Control+Enter")
        expect(verdict := cards.first.locator(".verdict")).to_be_focused()
        expect(verdict).to_contain_text("Approved with edits by console")
        assert first.result(60).output.endswith(f"{2**53 + 1} 'pay\\u202e{2**53 + 1}' 7")
        page.keyboard.press("Tab")
        expect(cards.nth(1).locator("a").first).to_be_focused()

        page.get_by_role("searchbox").fill("ticket-51")
        expect(cards).to_have_count(1)
        expect(page.get_by_label("Reason")).to_have_value("Too mu")
        assert_usable(page, "light")

        steps = script(call("refund", order=1, note='Said "broken"'))
        theirs = client.for_tenant("acme").submit(steps, agent="clerk")
        wait_until(lambda: theirs.info().pending)
        for text in ("ACME", 'said "broken"'):
            assert [job["id"] for job in http.walk("/v1/inbox", text=text)] == [theirs.id]


def test_knowledge_pages_opens_a_hit_at_its_place_uploads_and_removes(web, visit):
    http = web()
    handbook = http.client.knowledge("handbook")
    long = "The same line.\n" * 5_000 + "Refunds take a week.\n" + "The same line.\n" * 100
    handbook.add_many({"long": long} | {f"d{number:03}": "Text." for number in range(204)})
    page = visit(http, "#/knowledge")
    expect(page.locator("main")).to_be_focused()  # not the search box, which would swallow the next shortcut
    for rows in (100, 200):
        expect(page.locator(".results header")).to_have_text(f"The first {rows} documents")
        page.locator(".results .more").click()
    page.get_by_label("Remove d203").press("Enter")
    button(page.locator("dialog"), "Remove the document").press("Enter")
    expect(page.locator(".results header")).to_have_text("204 documents")
    expect(page.locator(".document .link").last).to_be_focused()
    assert handbook.get("d203") is None

    held, search = hold(page, "**/grep?*"), page.get_by_role("searchbox")
    button(page.locator(".choice"), "Exact").click()
    search.fill("take a week")
    slow = first_of(page, held)
    expect(page.locator(".searching")).to_have_text("Searching…")
    expect(page.locator(".found")).to_have_attribute("inert", "")
    slow.continue_()
    page.unroute("**/grep?*")
    expect(page.locator(".results header")).to_have_text("1 of 1 line")
    assert_usable(page, "dark")
    button(page, "long").click()
    expect(mark := page.locator("dialog mark")).to_be_in_viewport()
    expect(mark).to_have_text("Refunds take a week.")
    page.keyboard.press("Escape")

    def upload_and_close(file):
        held = hold(page, "**/documents")
        button(page, "Add documents").click()
        page.locator("dialog").get_by_label("Collection").fill("handbook ")
        page.get_by_label("Files").set_input_files(file)
        button(page, "Add").click()
        expect(page.locator("dialog .upload")).to_contain_text("1 file")
        page.keyboard.press("Escape")
        expect(page.locator(".toast .upload")).to_be_visible()
        search.fill(file["name"])
        first_of(page, held).continue_()
        expect(page.locator(".upload")).to_have_count(0)

    upload_and_close(text_file("empty.txt", " "))
    expect(page.locator(".toast.bad.lasting")).to_contain_text("'empty.txt' is empty")
    page.get_by_label("Dismiss").click()
    upload_and_close(text_file("new.txt", "This is new.txt."))
    expect(page.locator(".results .prose")).to_have_text("This is new.txt.")
    expect(search).to_be_focused()
    assert http.client.collections() == ["handbook"]

    button(page, "Delete collection").click()
    button(page, "Delete the collection").click()
    expect(page.get_by_text("No collections yet")).to_be_visible()
    assert http.client.collections() == []


def test_fleet_opens_after_an_outage_shows_stalled_jobs_and_tells_when_the_server_hangs(idle, connection, visit):
    store, left = backend_of(inner(idle.client)).stores.sessions, idle.client.submit("A.", agent="clerk", mode="pilot")
    connection.thread.wait(store.claim(Ready(left.id, "pilot", 0, 0), Lease(left.id, "lost", "token", 0), None))
    idle.client.submit("B.", agent="clerc", mode="pilot")
    now = datetime.now(UTC)
    store.renew(
        WorkerInfo(id="w", modes=("pilot",), agents=("clerk",), concurrency=1, running=0, started_at=now), 600, [], {}
    )
    page = visit(idle, None)
    page.clock.install()
    page.route("**/v1/**", lambda route: route.abort())
    page.goto(f"{idle.base_url}/#/fleet")
    expect(page.get_by_text("This page cannot be shown")).to_be_visible()
    page.unroute("**/v1/**")
    page.clock.fast_forward(2000)
    expect(page.locator(".stalled td + td > *")).to_have_text(
        [
            *("1 job ready to run", "No worker has this agent in this mode."),
            *("1 job left by a lost worker", "A live worker will take over."),
        ]
    )
    expect(light := page.locator(".workers:visible")).to_have_text("1 worker")
    assert_usable(page, "dark")

    held = hold(page, "**/v1/**")
    wait_until(lambda: page.clock.fast_forward(4000) or page.locator(".banner").is_visible())
    expect(page.locator(".banner")).to_contain_text("not answering")
    expect(light).to_have_text("No answer")
    page.unroute("**/v1/**")
    assert held
    page.clock.fast_forward(30_000)  # the reads that hang are given up
    page.clock.fast_forward(4000)
    expect(page.locator(".banner")).to_be_hidden()
    expect(light).to_have_text("1 worker")

    page.set_viewport_size(PHONE)
    expect(knowledge := page.get_by_role("link", name="Knowledge")).to_be_hidden()
    button(page, "Menu").press("Enter")
    knowledge.press("Enter")
    expect(page.locator("h1")).to_have_text("Knowledge")
    expect(page.locator("main")).to_be_focused()
    expect(knowledge).to_be_hidden()

    # On a clock of its own, a poll whose loads take these many seconds. It backs off only once two in a row are slow.
    starts = """async (loads) => {
        const [{ poll }, stop, starts] = [await import("./static/js/timing.js"), new AbortController(), []];
        const [realNow, realTimeout] = [performance.now, setTimeout];
        let now = 0;
        performance.now = () => now;
        window.setTimeout = (run, ms) => (ms === 1000 ? queueMicrotask(() => ((now += ms), run())) : 0);
        await new Promise((done) => poll(stop.signal, 1000, async () => {
            starts.push(now / 1000);
            if (loads.length) now += 1000 * loads.shift();
            else done(stop.abort());
        }));
        [performance.now, window.setTimeout] = [realNow, realTimeout];
        return starts;
    }"""
    assert page.evaluate(starts, [5, 0, 2, 3, 0]) == [0, 6, 7, 10, 21, 22]
