"""A replay in the console: its changes to a long answer, and what can and cannot be done to it."""

from playwright.sync_api import expect

from airwing.records import ModelError, ToolCall
from airwing.testing import ScriptedModel
from airwing.tools import tool
from airwing.workers import Agent
from support.agents import actor, call, script

LINES = [f"Line {n} has some ordinary words in it." for n in range(600)]


@tool
def send(to: str) -> str:
    """Has a side effect."""
    return "Sent."


def agent(name, recipients, *replies):
    return Agent(
        name, model=ScriptedModel([[ToolCall("send", {"to": to}) for to in recipients], *replies]), tools=[send]
    )


def test_a_long_answer_shows_only_its_changes_and_a_replay_goes_on_only_as_a_fork(web, visit):
    edited = [LINES[0].replace("some", "many"), *LINES[1:], "One more."]
    old, new = (agent(name, "a", "\n".join(lines), "Forked.") for name, lines in [("old", LINES), ("new", edited)])
    http = web(old, new, actor, agent("broken", "ab", ModelError("No.", "rejected"), "Forked."))
    job = http.client.submit("Send it.", agent="old", metadata={"customer": 7}, priority="high")
    job.result()
    changed, failed = job.replay("new"), job.replay("broken")
    page = visit(http, f"#/comparison/{changed.id}")
    page.get_by_role("button", name="Changes").press("Enter")
    expect(page.locator("del, ins")).to_have_text(["some", "many", "One more."])
    expect(page.locator(".changes")).not_to_contain_text("Line 300 ")
    page.get_by_role("button", name="Show 595 lines that are the same").press("Enter")
    expect(page.locator(":focus")).to_contain_text("Line 300 ")
    page.get_by_role("link", name="Open the original").click()
    page.get_by_role("button", name="To the timeline").press("Enter")
    expect(page.get_by_label("Search the timeline")).to_be_in_viewport()

    page.goto(f"{http.base_url}/#/sessions/{failed.id}")
    expect(page.get_by_role("link", name="Compare")).to_have_attribute("href", f"#/comparison/{failed.id}")
    expect(page.locator("h1")).to_have_text("Send it.")
    refused = page.get_by_label("Message").or_(page.get_by_role("button", name="Retry")).filter(visible=True)
    expect(refused).to_have_count(0)
    page.get_by_role("link", name="Open the job").click()
    expect(page.locator(".call summary :is(.tag, .pill)")).to_have_text(["Recorded result", "Not run"])
    expect(refused).to_have_count(0)
    page.get_by_role("button", name="Fork", exact=True).click()
    expect(page.locator("dialog")).to_contain_text("Its tools run for real.")
    page.get_by_label("Prompt").fill("Go on.")
    page.keyboard.press("Control+Enter")
    expect(page.locator("h1")).to_have_text("Go on.")
    [fork] = failed.derived()
    assert (fork.agent, fork.metadata, fork.priority) == ("broken", {"customer": 7}, "high")

    parent = http.client.submit(
        script(call("delegate", task=script("Child.")), "Done."), agent="actor", mode="navigator"
    )
    parent.result()
    page.goto(f"{http.base_url}/#/comparison/{parent.replay().id}")
    expect(page.get_by_text("Same output")).to_be_visible()
    expect(page.get_by_role("row", name="Cost").locator("td")).to_have_text(["$0.0300", "$0.0300"])
    expect(page.locator(".measures")).to_contain_text("include 110 tokens of sub-agents")
