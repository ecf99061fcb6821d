"""The console with a tenant's key, and the operator's view of a tenant's job."""

import re

import pytest
from playwright.sync_api import expect

from support.neighbours import ASSISTANT, NAME, SECRET, plant

TENANT = "Zoë & co"


@pytest.fixture
def http(web, monkeypatch):
    monkeypatch.setenv("AIRWING_API_KEYS", "the-operators-key")
    return web(ASSISTANT)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def unlock(page, secret):
    """Returns the list that the page's refused requests are added to."""
    page.get_by_label("API key").fill(secret)
    refused = []
    page.on("response", lambda response: response.status >= 400 and refused.append(response.url))
    button(page, "Unlock").click()
    return refused


def test_a_tenant_works_in_the_console_until_its_key_is_revoked(http, visit):
    tenant = http.client.tenant(TENANT, max_cost=5)
    key, own = tenant.create_key("ann"), http.client.for_tenant(TENANT)
    http.client.submit("The operator's.", delay=600)
    page = visit(http, "#/new")
    refused = unlock(page, key.secret)
    expect(page.locator(".account")).to_have_text(f"{TENANT}Key ann$0.00 of $5.00 this month")
    page.get_by_label("Prompt", exact=True).fill("Wait for me.")
    button(page, "Submit job").click()
    button(page, "Approve").click()
    expect(page.locator(".verdict")).to_have_text("Approved by ann")
    expect(page.locator(".outcome.succeeded")).to_be_visible()
    page.keyboard.type("gj")
    expect(page.locator("tbody a")).to_have_text([job.title for job in own.jobs()])
    places = ["Jobs", "Sessions", re.compile("Inbox"), "Knowledge", "Schedules", "Usage", "API"]
    expect(page.locator("nav a:visible")).to_have_text(places)
    assert refused == []
    tenant.revoke_key(key.id)
    expect(page.get_by_text("does not know that key")).to_be_visible()
    expect(page.locator(".account")).to_be_hidden()


def test_the_console_offers_only_what_the_scopes_allow(http, visit):
    tenant, planted = http.client.tenant(TENANT), plant(http.client.for_tenant(TENANT))
    page = visit(http, f"#/jobs/{planted.jobs[1]}")
    refused = unlock(page, tenant.create_key("reader", ["read"]).secret)
    expect(page.locator(".pending")).to_contain_text("This key cannot decide")
    expect(button(page, NAME)).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Approve|Deny|Cancel|Fork|Send"))).to_have_count(0)
    expect(page.get_by_role("link", name="New job")).to_have_count(0)
    page.keyboard.type("gk")
    expect(button(page, NAME).and_(page.locator(".results button"))).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Add documents|Embedding model"))).to_have_count(0)
    page.goto(f"{http.base_url}/#/fleet")
    expect(page.get_by_text("This key cannot open this page")).to_be_visible()

    def use(*scopes, route):
        """Changes the key without loading the page again."""
        page.evaluate("(to) => (history.replaceState(null, '', to), dispatchEvent(new Event('unauthorized')))", route)
        unlock(page, tenant.create_key("+".join(scopes), scopes).secret)

    use("read", "manage", route="#/knowledge")
    expect(page.get_by_role("button", name=re.compile("Add documents|Delete collection|Remove"))).to_have_count(3)
    use("read", "decide", route="#/inbox")
    button(page, "Approve").press("Enter")
    expect(page.locator(".verdict")).to_have_text("Approved by read+decide")
    expect(page.get_by_role("link", name="New job")).to_have_count(0)
    use("submit", route="/")
    page.get_by_label("Prompt", exact=True).fill("Go.")
    button(page, "Submit job").click()
    expect(page.locator(".toast").last).to_contain_text("Submitted job")
    expect(page.locator("nav a:visible")).to_have_text(["API"])
    assert refused == []


def test_the_operator_opens_a_tenants_job_and_goes_on_within_that_tenant(http, visit):
    own = http.client.for_tenant(TENANT)
    planted = plant(own)
    own.job(planted.jobs[1]).cancel()
    http.client.submit("The operator's.", session=NAME, files={NAME: "Not the tenant's."}).result(60)
    page = visit(http)
    refused = unlock(page, "the-operators-key")
    button(page, "Filters").click()
    page.get_by_label("Tenant", exact=True).fill(TENANT)
    expect(page.locator("tbody .tenant")).to_have_text([TENANT] * 3)
    expect(page.locator("tbody tr")).to_have_count(3)
    page.get_by_role("link", name=f"{NAME} {SECRET}").click()
    expect(page.locator(".about")).to_contain_text(f"Tenant {TENANT}")
    expect(page.locator(".side .prose")).to_have_text(f"{NAME} {SECRET}")
    button(page, NAME).click()
    expect(page.locator("dialog pre")).to_have_text(SECRET)
    button(page, "Close").click()

    page.get_by_label("Message").fill("Follow up.")
    button(page, "Send").click()
    expect(page.locator("h1")).to_have_text("Follow up.")
    button(page, "Fork").click()
    page.get_by_label("Prompt", exact=True).fill("Forked.")
    button(page, "Fork and run").click()
    expect(page.locator("h1")).to_have_text("Forked.")
    assert [job.title for job in own.jobs(limit=2)] == ["Forked.", "Follow up."]
    page.locator(".facts a[href*=knowledge]").click()
    expect(page.locator("h1")).to_have_text("Knowledge")  # the job's page has a search box too
    page.get_by_role("searchbox").fill(NAME)
    expect(page.locator(".results .prose")).to_contain_text(SECRET)
    assert refused == []
