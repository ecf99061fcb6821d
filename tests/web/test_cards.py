"""The cards of approvals and questions stay where they are, and a press decides only the call that it was aimed at."""

import dataclasses
import re
import signal
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from airwing.tools import tool
from airwing.tools.define.outcomes import Ask
from airwing.workers import Agent
from support.agents import FollowsScript, call, script
from support.redis_server import wait_until

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 900}},
    "phone": {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True},
}
TOAST_MS, HOLD_MS, SLOW_MS, READ_MS = 6000, 1000, 8000, 30_000


def only_on(name):
    """For a test whose outcome does not depend on the pointer. The phone is where text wraps most."""
    return pytest.mark.parametrize("screen", [SCREENS[name]], ids=[name])


@tool(needs_approval=True)
def refund(order: int, note: str = "") -> str:
    """Refund an order."""
    return "Refunded."


@tool
def ask(question: str) -> Ask:
    """Ask a person."""
    return Ask(question)


@tool(needs_approval=True)
def guarded_ask(question: str) -> Ask:
    """Ask a person, if they allow it."""
    return Ask(question)


CLERK = Agent("clerk", model=FollowsScript(), tools=[refund, ask, guarded_ask])


@pytest.fixture(params=SCREENS)
def screen(request):
    return SCREENS[request.param]


@pytest.fixture
def http(web):
    return web(CLERK, dataclasses.replace(CLERK, name="hasty", approval_seconds=1))


def waiting(http, *calls, agent="clerk", then=()):
    """A job that waits on these calls, or on one refund."""
    calls = list(calls) or [call("refund", order=1)]
    job = http.client.submit(script(calls, *then, "Done."), agent=agent)
    wait_until(lambda: len(job.info().pending) == len(calls), 60)
    return job


def call_id(job):
    return job.info().pending[0].id


def decisions(job):
    """Nothing while the job waits. Otherwise its decisions, read to its end."""
    if job.info().pending:
        return []
    return [(event.verdict, event.by) for event in job.events() if event.type == "call_decided"]


def card_of(page, job):
    return page.locator(f'.pending[data-id^="{job.id} "]')


def button(card, name="Approve"):
    return card.get_by_role("button", name=name, exact=True)


def layout(page, count):
    """The boxes of the first `count` cards and of their buttons, in the window."""
    expect(page.locator(".pending").nth(count - 1)).to_be_visible()
    return page.locator(".pending").evaluate_all(
        """(cards, count) => cards.slice(0, count).map((card) => [
            card.dataset.id,
            [card, ...card.querySelectorAll("button")].map((node) => node.getBoundingClientRect().toJSON()),
        ])""",
        count,
    )


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def tap(page, point):
    """Press a place on the screen, whatever is there."""
    touch = page.evaluate("() => navigator.maxTouchPoints")
    (page.touchscreen.tap if touch else page.mouse.click)(*point)


def posts(page):
    """Returns a function that gives the path of each POST that the page has begun."""
    page.evaluate(
        """() => {
            const send = fetch;
            window.posts = [];
            window.fetch = (url, options) => (options.method === "POST" && posts.push(url), send(url, options));
        }"""
    )
    return lambda: page.evaluate("() => posts")


def inbox_with_stopped_clock(visit, http):
    """Its timers run only when the test moves `page.clock`."""
    page, now = visit(http, None), datetime.now(UTC)
    page.clock.install(time=now)
    page.clock.pause_at(now + timedelta(hours=1))
    page.goto(f"{http.base_url}/#/inbox")
    # This clock can jump while a request is on its way, which must not pass for a server that hangs.
    page.evaluate(
        """(waits) => {
            const start = setTimeout;
            window.setTimeout = (run, ms) => (waits.includes(ms) ? 0 : start(run, ms));
        }""",
        [SLOW_MS, READ_MS],
    )
    return page


def run_until(page, locator):
    wait_until(lambda: page.clock.run_for(HOLD_MS // 4) or locator.is_visible(), 60)


def test_a_decided_card_stays_and_more_presses_there_decide_nothing(http, visit):
    first, second, third = waiting(http), waiting(http), waiting(http, call("ask", question="Which?"))
    page = visit(http, "#/inbox")
    page.get_by_label("Your answer").evaluate("(node) => node.closest('.card').scrollIntoView(false)")
    before, sent = layout(page, 3), posts(page)
    point = centre(button(card_of(page, first)))
    tap(page, point)
    tap(page, point)
    expect(page.locator(".toast")).to_have_text(f"Approved refund for “{first.info().title}” {first.id}")
    expect(page.locator(".rail .count")).to_have_text("2")
    expect(card_of(page, first).locator(".verdict")).to_have_text("Approved by console")
    assert layout(page, 3) == before
    tap(page, point)
    assert len(sent()) == 1
    assert [decisions(job) for job in (first, second, third)] == [[("approved", "console")], [], []]

    card_of(page, third).get_by_label("Your answer").fill("A long answer.\n" * 20)
    card_of(page, second).get_by_label("Reason").fill("Too much. " * 50)
    assert layout(page, 3) == before
    card_of(page, third).get_by_label("Your answer").press("Control+Enter")
    card_of(page, second).get_by_label("Reason").press("Enter")
    expect(page.locator(".verdict strong")).to_have_text(
        [f"{v} by console" for v in ("Approved", "Denied", "Answered")]
    )
    expect(page.locator(".rail .count")).to_be_hidden()
    assert layout(page, 3) == before
    expect(page.get_by_text("Nothing waits for you")).to_be_hidden()


@only_on("phone")
def test_a_card_that_ends_elsewhere_stays_and_says_how(http, visit):
    approved, undecided, cancelled = waiting(http), waiting(http), waiting(http)
    declined, answered = (waiting(http, call("ask", question="Which?")) for _ in range(2))
    page = visit(http, "#/inbox")
    before = layout(page, 5)
    approved.approve(call_id(approved), by="ann")
    cancelled.cancel()
    declined.deny(call_id(declined), "No idea.", by="b" * 100)
    answered.answer(call_id(answered), "Blue.")
    expect(page.locator(".verdict:visible strong")).to_have_text(
        ["Approved by ann", "Job cancelled", f"Declined by {'b' * 100}", "Answered"]
    )
    expect(card_of(page, answered)).to_contain_text("Blue.")
    assert layout(page, 5) == before
    tap(page, centre(button(card_of(page, undecided))))
    undecided.result(60)
    assert decisions(undecided) == [("approved", "console")]


@only_on("phone")
def test_an_expired_card_stays(http, visit):
    page = visit(http, "#/inbox")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    job = http.client.submit(script(call("refund", order=1), "Done."), agent="hasty")
    job.result(60)
    # The page is shown the job as it was, since no poll is sure to fall in the second that it waited.
    wait = next(event for event in job.events() if event.type == "call_waiting").to_dict()
    items = [{**job.info().to_dict(), "pending": [{**wait, "id": wait["call_id"]}]}]
    page.route("**/v1/inbox*", lambda route: route.fulfill(json={"items": items, "cursor": None}))
    before = layout(page, 1)
    page.unroute("**/v1/inbox*")
    expect(page.locator(".verdict")).to_have_text("Expired")
    assert layout(page, 1) == before


@only_on("phone")
def test_a_decision_that_lost_a_race_shows_the_winner_and_its_error_moves_nothing(http, visit):
    same, other, _ = waiting(http), waiting(http), waiting(http)
    page = inbox_with_stopped_clock(visit, http)
    before = layout(page, 3)
    same.approve(call_id(same), by="ann")
    other.approve(call_id(other), by="bob")
    card_of(page, other).get_by_label("Reason").fill("No.")
    page.keyboard.press("Enter")
    expect(page.locator(".toast.bad")).to_contain_text(re.compile(f"Could not deny refund for .*{other.id}"))
    assert layout(page, 3) == before
    tap(page, centre(button(card_of(page, same))))
    expect(page.locator(".toast.plain")).to_be_visible()
    page.clock.resume()
    expect(page.locator(".verdict:visible")).to_have_text(["Approved by ann", "Approved by bob"])
    assert layout(page, 3) == before


def test_a_new_card_goes_last_and_takes_no_press_at_first(http, visit):
    older = waiting(http, call("guarded_ask", question="Which?"))
    newer = waiting(http)
    page = inbox_with_stopped_clock(visit, http)
    before, sent = layout(page, 2), posts(page)
    older.approve(call_id(older), by="ann")  # the same call of the older job goes on to ask
    run_until(page, button(page, "Decline"))
    assert layout(page, 2) == before
    assert "Approved" in page.locator(".pending").first.inner_text()  # its Deny would now decline the question
    button(page, "Decline").evaluate("(node) => node.scrollIntoView()")
    point = centre(button(page, "Decline"))
    tap(page, point)
    assert sent() == []
    page.clock.run_for(HOLD_MS)
    page.mouse.click(*point)  # a second tap would be a double tap, by the browser's own clock
    page.clock.resume()
    expect(page.locator(".verdict:visible")).to_have_text(["Approved by ann", "Declined by console"])
    assert decisions(newer) == []


def test_a_toast_hands_no_tap_to_the_button_beneath(http, visit):
    jobs = [waiting(http) for _ in range(8)]
    page = inbox_with_stopped_clock(visit, http)
    button(card_of(page, jobs[0])).click()
    toast, sent = page.locator(".toast"), posts(page)
    for decided, goes in enumerate(["by a tap", "in time", "under the finger"]):
        expect(toast).to_be_visible()  # of the decision before
        beneath = button(card_of(page, job := jobs[5 + decided]))
        page.evaluate("(by) => scrollBy(0, by)", centre(beneath)[1] - centre(toast)[1])
        point = centre(beneath)
        assert page.evaluate("([x, y]) => Boolean(document.elementFromPoint(x, y).closest('.toast'))", point)
        if goes == "under the finger":
            finger = page.context.new_cdp_session(page)
            touches = [{"x": point[0], "y": point[1]}]
            finger.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": touches})
            page.clock.fast_forward(TOAST_MS)
            page.clock.fast_forward(HOLD_MS)
            expect(beneath).to_be_enabled()
            finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        else:
            tap(page, point) if goes == "by a tap" else page.clock.fast_forward(TOAST_MS)
            expect(toast).to_have_count(0)
            for _ in range(3):
                tap(page, point)
                page.clock.fast_forward(HOLD_MS // 2)
        assert len(sent()) == decided, goes
        page.clock.fast_forward(HOLD_MS)
        page.mouse.click(*point)
        job.result(60)
    assert [bool(decisions(job)) for job in jobs] == [True, False, False, False, False, True, True, True]


@only_on("phone")
def test_a_banner_or_a_gap_in_the_inbox_neither_moves_nor_closes_a_card(http, visit):
    job = waiting(http)
    page = visit(http, "#/inbox")
    before = layout(page, 1)
    page.route("**/v1/inbox*", lambda route: route.abort())
    expect(page.locator(".banner")).to_contain_text("does not answer")
    assert layout(page, 1) == before
    page.route("**/v1/inbox*", lambda route: route.fulfill(json={"items": [], "cursor": None}))
    for _ in range(2):  # the second look shows that the first has been acted on
        with page.expect_response(f"**/v1/jobs/{job.id}"):
            pass
    expect(page.locator(".banner")).to_be_hidden()
    assert layout(page, 1) == before
    button(page).click()
    job.result(60)


def test_cards_that_a_person_moves_take_no_press_at_first(http, visit):
    first, long, last = waiting(http), waiting(http, call("refund", order=2, note="n " * 1000)), waiting(http)
    page = inbox_with_stopped_clock(visit, http)
    button(card_of(page, first)).click()
    expect(card_of(page, first)).to_contain_text("Approved by")
    sent = posts(page)
    for name in ("Clear decided", "Show more"):
        page.clock.fast_forward(2 * TOAST_MS)
        expect(approve := button(card_of(page, last))).to_be_enabled()
        page.get_by_role("button", name=name).click()
        expect(approve).to_be_disabled()
        approve.click(force=True)
    expect(page.locator(".pending")).to_have_count(2)
    page.clock.run_for(HOLD_MS)
    page.mouse.move(*centre(approve))
    page.mouse.down(click_count=2)  # a double click that began on something else
    page.mouse.up(click_count=2)
    assert sent() == [] and decisions(long) == decisions(last) == []


@only_on("desktop")
def test_keys_meant_for_one_card_do_nothing_else(http, visit):
    first, second, asking = waiting(http), waiting(http), waiting(http, call("ask", question="Which?"))
    page = visit(http, "#/inbox")
    button(card_of(page, first)).focus()
    sent = posts(page)
    page.keyboard.down("Enter")
    expect(card_of(page, first).locator(".verdict")).to_be_focused()
    page.keyboard.down("Enter")
    button(card_of(page, second)).focus()
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert len(sent()) == 1 and decisions(second) == []

    page.get_by_label("Your answer").fill("Gree")
    asking.cancel()
    expect(card_of(page, asking)).to_contain_text("Job cancelled")
    page.keyboard.type("n again")
    assert page.url.endswith("#/inbox")


@pytest.mark.parametrize("screen", [*SCREENS.values(), {"viewport": {"width": 820, "height": 900}}])
def test_the_cards_on_a_job_s_page_stay_as_the_job_goes_on_and_ends(http, visit):
    job = waiting(http, call("refund", order=1), call("refund", order=2), then=[call("ask", question="Which?")])
    one, two = job.info().pending
    page = visit(http, f"#/jobs/{job.id}")
    before = layout(page, 2)
    expect(button(page.locator(".pending").first)).to_be_enabled()
    button(page.locator(".pending").first).click()
    expect(page.locator(".verdict:visible")).to_have_text("Approved by console")
    assert layout(page, 2) == before and job.info().pending == (two,)
    job.deny(two.id, by="ann")
    three = layout(page, 3)
    job.cancel()
    expect(page.locator(".outcome.cancelled")).to_be_visible()
    expect(button(page, "Retry")).to_be_visible()
    expect(page.locator(".verdict")).to_have_text(["Approved by console", "Denied by ann", "Job cancelled"])
    assert layout(page, 3) == three and three[:2] == before
    assert [(e.call_id, e.verdict) for e in job.events() if e.type == "call_decided"] == [
        (one.id, "approved"),
        (two.id, "denied"),
    ]


@only_on("desktop")
def test_with_no_worker_a_card_closes_at_once_and_names_who_decided_later(fleet, host, visit):
    worker, http = fleet.fork(), host(fleet.client)
    job = waiting(http, call("guarded", label="a"), call("guarded", label="b"), agent="actor")
    wait_until(lambda: job.info().status == "waiting", 60)
    page = visit(http, "#/inbox")
    before = layout(page, 2)
    worker.signal_all(signal.SIGKILL)
    job.approve(call_id(job), by="ann")
    expect(page.locator(".verdict:visible")).to_have_text("Decided elsewhere or expired")
    fleet.fork()
    expect(page.locator(".verdict:visible")).to_have_text("Approved by ann")
    assert layout(page, 2) == before
    button(page).click()
    job.result(60)
    assert fleet.effects() == ["a", "b"]
