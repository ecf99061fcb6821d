"""The console's pages for usage, schedules, tenants, webhooks and replays, in a browser."""

import re
from datetime import date

import pytest
from playwright.sync_api import expect

from airwing.cli.connection import backend
from airwing.client import Limits
from airwing.records import ToolCall
from airwing.records.tenants import qualify
from airwing.testing import ScriptedModel
from airwing.tools import tool
from airwing.workers import Agent
from airwing.workers.services import schedules as ticker
from support.axe import assert_accessible
from support.neighbours import ASSISTANT
from support.redis_server import wait_until
from support.schedules import YEARLY, make_due
from support.serving import serving
from support.webhooks import Receiver

MARKUP = "<img src=x onerror=alert(1)>"
FIT = "(all) => all.every((each) => each.scrollWidth <= each.clientWidth + 1)"
TENANT = "Zoë & co/<b>"


@pytest.fixture
def http(host, connection, monkeypatch):
    monkeypatch.setattr(ticker, "POLL_SECONDS", 0.05)
    with serving([ASSISTANT], connection) as client:
        yield host(client)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, name):
    return page.locator(f"dialog [name={name}]")


def check_page(page, scheme="light"):
    """It is accessible, fits a phone with its tables, and has made no element of a user's text."""
    size = page.viewport_size
    page.emulate_media(color_scheme=scheme)
    assert_accessible(page)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 390
    assert page.locator(".listing .scroller, .halves .scroller").evaluate_all(FIT)
    assert page.locator("main img, main b").count() == 0
    page.set_viewport_size(size)


def lose_the_reply(route):
    if route.request.method == "GET":
        return route.continue_()
    route.fetch()
    return route.abort()


def use_key(page, secret, route):
    page.evaluate("([key, route]) => (sessionStorage['airwing.key'] = key, location.hash = route)", [secret, route])
    page.reload()


def spend(client, day, agent, model, dollars, tenant=None):
    """Stores one call of 1,000 tokens, as a worker would have on that day. `dollars` is None for an unpriced model."""
    connection, number = backend(client).stores.sessions._connection, (day - date(1970, 1, 1)).days
    amounts = f"1 900 300 0 100 {round((dollars or 0) * 1e9)} {1000 if dollars is None else 0}"
    for owner in {None, tenant}:
        key = connection.keys("usage", qualify(owner, str(number)))
        connection.call("HSET", key, f"agent={agent}\tmode=pilot\tmodel={model}", amounts)
        connection.call("ZADD", connection.keys("usage-days", *filter(None, [owner])), number, number)


def test_usage_is_charted_and_tabled_with_unpriced_models_named_and_a_tenant_sees_its_own(http, visit):
    key = http.client.tenant(TENANT).create_key("k", ["read"])
    spend(http.client, date(2026, 3, 1), MARKUP, "big", 1.234567)
    spend(http.client, date(2026, 3, 3), "local", "llama", None)
    spend(http.client, date(2026, 3, 4), "later", "big", 50)
    for n in range(6):
        spend(http.client, date(2026, 3, 2), f"agent-{n}", "small", 0.5, TENANT)
    march = "#/usage?period=custom&from=2026-03-01&to=2026-03-03"
    page = visit(http, march)
    expect(page.locator(".figures strong")).to_have_text(["$4.23", "8k", "33%", "8"])
    expect(page.locator(".caution")).to_have_text("The cost leaves out 1,000 tokens with no known price, on llama.")
    expect(page.locator(".usage-table td:nth-child(2)")).to_have_text(
        ["Unpriced", "$3.000000", "$1.234567", "$4.234567"]
    )
    expect(page.locator(".ranking").nth(1).locator("span.figure")).to_have_text(["$3.00", "$1.23", "Unpriced"])
    expect(page.locator(".usage-legend li").nth(5)).to_have_text("3 others$1.00 + unpriced")
    expect(page.locator(".usage-plot .piece")).to_have_count(6)
    heights = page.locator(".piece").evaluate_all("all => all.map((each) => each.height.baseVal.value)")
    assert [height / heights[-1] for height in heights] == pytest.approx([1.234567, 0.5, 0.5, 0.5, 0.5, 1], rel=1e-3)
    (chart := page.get_by_role("slider")).focus()
    expect(chart).to_have_attribute("aria-valuetext", "Tue, Mar 3, 2026: Unpriced, 3 others Unpriced")
    page.keyboard.press("Home")
    expect(chart).to_have_attribute("aria-valuetext", f"Sun, Mar 1, 2026: $1.23, {MARKUP} $1.23")
    check_page(page)

    (by_tenant := button(page.get_by_role("group", name="Split by"), "Tenant")).press("Enter")
    expect(page.locator(".usage-legend bdi")).to_have_text([TENANT, "No tenant", "Day with unpriced tokens"])
    expect(by_tenant).to_be_focused()
    page.get_by_role("link", name=TENANT).click()
    expect(page.locator(".figures strong").first).to_have_text("$3.00")
    page.get_by_label("First day").fill("2020-01-01")
    expect(page.get_by_text("A period can have up to 366 days")).to_be_visible()
    button(page, "7 days").click()
    expect(page.get_by_text("No usage in this period")).to_be_visible()

    use_key(page, key.secret, f"{march}&tenant=other&by=tenant")
    expect(page.locator(".usage-table td:nth-child(2)")).to_have_text(["$3.00", "$3.00"])
    expect(page.locator("main select, main :text-is('Tenant')")).to_have_count(0)


def test_a_schedule_is_made_and_a_tenants_is_edited_paused_and_deleted_as_that_tenant(http, visit):
    page = visit(http, None)
    page.clock.install()
    page.goto(f"{http.base_url}/#/schedules")
    button(page, "Create your first schedule").click()
    field(page, "name").fill("a/b")
    field(page, "prompt").fill(MARKUP)
    field(page, "cron").fill("often")
    button(page, "Create schedule").click()
    expect(page.locator("dialog .problem")).to_contain_text("must have five fields")
    button(page, "Weekdays").click()
    expect(page.locator("dialog")).to_contain_text("Every weekday at 9:00")
    field(page, "agent").fill("asistant")
    field(page, "knowledge").fill("gone")
    expect(page.locator(".warnings li")).to_contain_text(["Did you mean “assistant”?", "no collection “gone”"])
    check_page(page, "dark")
    page.route("**/v1/schedules/*", lose_the_reply)
    page.keyboard.press("Control+Enter")
    expect(page.locator("dialog .problem")).to_have_text("The server does not answer.")
    page.unroute("**/v1/schedules/*")
    page.keyboard.press("Control+Enter")
    expect(page.locator("h1")).to_have_text("a/b")
    operators = http.client.schedule("a/b")
    assert (operators.info().prompt, operators.info().cron) == (MARKUP, "0 9 * * MON-FRI")
    operators.pause()

    own = http.client.for_tenant(TENANT)
    kept = {"notebook": "n", "metadata": {"id": 2**63}, "knowledge": ["a, b"], "if_busy": "reject", "delay": 600}
    files = {"a.txt": "A", "b.txt": "B"}
    schedule = own.schedule("a/b", "Go.", cron=YEARLY, files=files, limits=Limits(max_steps=3), **kept)
    for count in ("jobs", "skipped"):
        make_due(own, "a/b")
        wait_until(lambda count=count: getattr(schedule.info(), count))
    page.keyboard.type("gc")
    button(page, "New schedule").click()
    field(page, "name").fill("a/b")
    field(page, "prompt").fill("It would replace the other.")
    button(page, "Create schedule").click()
    expect(page.locator("dialog .problem")).to_contain_text("of this name already")
    button(page, "Cancel").click()
    page.get_by_label("Search schedules").fill("zoë")
    expect(page.locator("tbody tr")).to_have_text([re.compile("Skipped.*1 skipped")])
    button(page, "Pause a/b").dblclick(delay=100)
    expect(button(page, "Resume a/b")).to_be_focused()
    assert schedule.info().paused
    searches = []
    page.on("request", lambda request: "/v1/jobs?" in request.url and searches.append(request.url))
    page.get_by_role("link", name="a/b").click()
    expect(page.locator(".figures strong")).to_have_text(["Paused", "1", "1", "0"])
    expect(page.locator(".caution")).to_contain_text("of an earlier tick, had not ended")
    expect(page.locator("tbody a")).to_have_attribute("href", f"#/jobs/{schedule.info().last_job}")
    check_page(page)
    own.job(schedule.info().last_job).cancel()
    page.clock.fast_forward(5000)
    expect(page.locator("tbody .pill")).to_have_text("Cancelled")
    assert len(searches) == 1  # a search may read every job, so there is none between ticks

    button(page, "Edit").click()
    field(page, "prompt").fill("Go on.")
    field(page, "max_cost").fill("2.5")
    page.get_by_label("a.txt").uncheck()
    field(page, "files").set_input_files({"name": "c.txt", "mimeType": "text/plain", "buffer": b"C"})
    button(page, "Save").click()
    expect(page.locator(".block")).to_have_text("Go on.")
    assert schedule.info().options == kept | {"files": ["b.txt", "c.txt"], "limits": {"max_steps": 3, "max_cost": 2.5}}
    button(page, "Resume a/b").click()
    expect(button(page, "Pause a/b")).to_be_visible()
    button(page, "Delete").click()
    button(page, "Delete the schedule").click()
    expect(page.locator("h1")).to_have_text("Schedules")
    assert [(each.tenant, each.paused, each.prompt) for each in http.client.schedules()] == [(None, True, MARKUP)]

    own.schedule("own", "Go.", cron="*/7 * * * *").pause()
    use_key(page, http.client.tenant(TENANT).create_key("k", ["read"]).secret, "#/schedules")
    expect(page.locator("tbody td:nth-child(2)")).to_have_text(["*/7 * * * *UTC"])  # which is not every 7 minutes
    expect(page.locator("main button:visible")).to_have_count(0)
    expect(page.get_by_role("link", name=re.compile("Tenants|Webhooks"))).to_have_count(0)


def test_a_tenant_is_made_capped_given_a_key_and_erased(http, visit):
    page, tenant = visit(http, "#/tenants"), http.client.tenant(TENANT)
    button(page, "Create your first tenant").click()
    for name, value in {"name": TENANT, "max_cost": "5", "max_running": "2", "agents": "assistant, b"}.items():
        field(page, name).fill(value)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(TENANT)
    button(page, "Edit").click()
    http.client.tenant(TENANT, max_queued=9)  # while the form is open
    field(page, "max_running").fill("")
    button(page, "Save").click()
    expect(page.locator(".figures span:not(.meter)")).to_contain_text(["0% of $5.00", "No cap", "of 9"])
    assert (tenant.info().max_running, tenant.info().agents) == (None, ("assistant", "b"))

    button(page, "New key").click()
    field(page, "name").fill(MARKUP)
    page.get_by_label("submit").uncheck()
    page.keyboard.press("Escape")
    button(page, "New key").click()
    button(page, "Create key").dblclick(delay=100)
    secret = page.locator(".secret").inner_text()
    expect(page.get_by_role("button", name="Copy the key", exact=True)).to_be_visible()
    bearer = {"authorization": f"Bearer {secret}"}
    assert [(key.name, key.scopes) for key in tenant.keys()] == [(MARKUP, ("read",))]  # noqa: SIM118
    assert http.get("/v1/me", headers=bearer).json()["tenant"] == TENANT
    button(page, "Done").click()
    expect(page.locator("dialog")).to_have_count(0)
    stored = page.evaluate("() => JSON.stringify([sessionStorage, localStorage, history.state, location.href])")
    assert secret not in stored + page.content()
    expect(revoke := button(page, f"Revoke {MARKUP}")).to_be_visible()
    check_page(page, "dark")
    revoke.click()
    button(page, "Revoke the key").click()
    expect(button(page, "New key")).to_be_focused()
    assert http.get("/v1/me", headers=bearer).status_code == 401

    http.client.for_tenant(TENANT).submit("Later.", delay=600)
    page.keyboard.type("gt")
    expect(page.locator("tbody tr")).to_have_text([re.compile(r"\$0.00 of \$5.00 this month.*1 of 9")])
    page.get_by_role("link", name=TENANT).click()
    button(page, "Erase").click()
    field(page, "name").fill(TENANT.lower())
    page.keyboard.press("Control+Enter")
    expect(page.locator("dialog .problem")).to_have_text("That is not the tenant's name.")
    field(page, "name").fill(TENANT)
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"Erased {TENANT}, with 1 job")).to_be_visible()
    expect(page.get_by_text("No tenants yet")).to_be_visible()
    assert http.client.tenants() == []

    for number in range(102):
        http.client.tenant(f"t{number:03}", weight=1)
    page.get_by_role("link", name="Webhooks").click()
    expect(page.get_by_text("No webhook endpoints")).to_be_visible()
    page.go_back()
    button(page, "Show more").press("Enter")
    expect(last := page.get_by_role("link", name="t101")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("t101")
    page.go_back()
    expect(last).to_be_focused()
    page.get_by_label("Search tenants").fill("T101")
    expect(page.locator("tbody a")).to_have_text(["t101"])


def test_deliveries_that_gave_up_are_listed_and_sent_again(web, visit, monkeypatch):
    with Receiver(lambda request: 503) as receiver:
        for name, value in receiver.env(give_up_seconds=0).items():
            monkeypatch.setenv(name, value)
        http = web()
        jobs = [http.client.for_tenant(TENANT).submit("Later.", delay=600) for _ in range(3)]
        wait_until(lambda: [each.failed for each in http.client.webhooks()] == [3])
        page = visit(http, "#/webhooks")
        expect(page.locator("tbody tr")).to_have_text([re.compile("Failing.*503.*Never003")])
        page.get_by_role("link", name="app").click()
        expect(page.locator(".cause p")).to_contain_text(["503"] * 3)
        check_page(page)

        receiver.answer = lambda request: 204
        button(page, f"Send again job.queued of job {jobs[1].id}").dblclick(delay=100)
        receiver.wait_for(jobs[1], "job.queued")
        expect(page.locator("tbody tr")).to_have_count(2)
        button(page, "Send all again").click()
        assert len(receiver.accepted()) == 1
        button(page, "Send them").click()
        expect(page.get_by_text("No delivery has given up")).to_be_visible()
        wait_until(lambda: len(receiver.accepted()) == 3)


def test_a_job_is_replayed_on_another_agent_and_shown_beside_its_original(web, visit):
    sent = []

    @tool
    def send(to: str) -> str:
        """Has a side effect."""
        sent.append(to)
        return MARKUP

    def agent(name, recipients, answer):
        calls = [ToolCall("send", {"to": to}) for to in recipients]
        return Agent(name, model=ScriptedModel([calls, answer]), tools=[send])

    http = web(agent("old", "ab", "Sent **two** mails."), agent("new", "bc", f"Sent **other** mails. {MARKUP}"))
    http.output(job := http.submit("Send them.", agent="old"))
    page = visit(http, f"#/jobs/{job}")
    button(page, "Replay").click()
    field(page, "agent").select_option("new")
    button(page, "Replay and compare").dblclick()
    expect(page.locator(".verdicts .pill")).to_have_text(["Same outcome", "Different output", "Different calls"])
    assert [each.agent for each in http.client.jobs()] == ["new", "old"] and sorted(sent) == ["a", "b"]
    expect(page.locator(".answer strong")).to_have_text(["two", "other"])
    calls = ["send aOriginal only", "send bOriginal", "send bReplayRecorded result", "send cReplay onlyNot run"]
    expect(page.locator(".side-of summary")).to_contain_text(calls)
    expect(page.locator("li.abreast")).to_have_count(3)
    page.get_by_text("Recorded result").click()
    expect(page.locator("details[open] .block")).to_have_text(MARKUP)
    button(page, "Changes").click()
    expect(page.locator("del, ins")).to_have_text(["two", "other", MARKUP])
    check_page(page, "dark")
    page.get_by_role("link", name="Open the replay").click()
    page.get_by_role("link", name="Compare").click()
    expect(page.locator("h1")).to_have_text("Replay beside its original")
