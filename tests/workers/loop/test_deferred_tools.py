"""Deferred tools in whole jobs: what requests hold, and what outlives an edit of the view, a takeover and a deploy."""

import asyncio
import json
import logging
from dataclasses import replace
from itertools import pairwise

import pytest

from airwing.context.deferred import MAX_LISTED
from airwing.context.tokens import item_tokens, text_tokens, tools_tokens
from airwing.records import ModelReply
from airwing.testing import ScriptedModel, ToolCall
from airwing.tools import ContextAwareTool, tool
from airwing.tools.run.schema_size import warn_once
from airwing.workers import Agent
from support.agents import FollowsScript, script
from support.model_server import MODELS, Call, ModelServer, Reply, check_request
from support.redis_server import wait_until
from support.serving import pending

THINGS = ["invoice", "ticket", "order", "contact", "report", "shipment", "coupon", "review", "account", "webhook"]
VERBS = ["create", "update", "delete", "list", "archive", "export", "merge", "assign", "approve", "label", "share"]
VERBS += ["lock", "restore", "count", "copy"]


def make(verb, thing, **options):
    def run(id: int, note: str = "") -> str:
        return f"{verb} {thing} {id}"

    about = f"{verb.title()} one {thing}. " + "It acts within the current workspace, and is audited. " * 8
    return tool(run, name=f"{verb}_{thing}", description=about, **options)


EAGER = [make(verb, thing) for thing in THINGS for verb in VERBS]
DEFERRED = [make(verb, thing, deferred=True) for thing in THINGS for verb in VERBS]


def page(n: int) -> str:
    """A long page."""
    return f"Page {n}. " + "It is so. " * 500


def search(query):
    return ToolCall("search_tools", {"query": query})


def through(name, **arguments):
    return ToolCall("call_tool", {"name": name, "arguments": arguments})


def listed(request):
    return [spec.name for spec in request.tools]


def finished(job):
    return [event for event in job.events() if event.type == "call_finished"]


def without_marks(value):
    text = json.dumps(value)
    return json.loads(text, object_hook=lambda node: {key: node[key] for key in node if key != "cache_control"})


@pytest.mark.parametrize("serve", ["memory"], indirect=True)
@pytest.mark.parametrize("model", MODELS)
def test_finding_and_calling_tools_only_appends_to_what_the_provider_has_cached(serve, monkeypatch, model):
    steps = [
        Call("search_tools", {"query": "merge two tickets"}),
        Call("call_tool", {"name": "merge_ticket", "arguments": {"id": 1}}),
        Call("search_tools", {"query": "export_report"}),
        Call("call_tool", {"name": "export_report", "arguments": {"id": 2}}),
    ]

    def reply(request):
        if len(request.results) == len(steps) or request.prompt == "Thanks.":
            return request.messages[-1].content
        assert steps[len(request.results)].name in request.tools  # all that a strict server lets a model call
        return Reply(thinking="Next.", calls=[steps[len(request.results)]])

    with ModelServer(reply) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        client = serve(Agent("a", model=model, tools=DEFERRED))
        job = client.submit("Go.", agent="a", session="s")
        assert job.result(60).output == "export report 2"
        client.submit("Thanks.", agent="a", session="s").result(60)

    requests = server.requests
    assert server.refusals == []
    schemas = json.dumps([[each.name, each.description, each.parameters] for each in DEFERRED])
    assert len(json.dumps(requests[0].body)) < 0.15 * len(schemas)
    assert "audited" not in json.dumps(requests[0].body)
    assert all(thing in requests[0].instructions for thing in THINGS)
    assert '"note"' in requests[1].messages[-1].content
    bodies = [without_marks(request.body) for request in requests]
    turns = "input" if "input" in bodies[0] else "messages"
    for before, after in pairwise(bodies):
        assert after[turns][: len(before[turns])] == before[turns]
        assert all(
            json.dumps(after.get(key)) == json.dumps(before.get(key)) for key in ("tools", "system", "instructions")
        )
    sent = [(c.name, c.arguments) for message in requests[-1].messages for c in message.calls]
    assert sent == [(step.name, step.arguments) for step in steps]
    if model.startswith("anthropic"):
        usages = [event.usage for event in job.events() if event.type == "model_replied"]
        assert all(now.cached_tokens > 0.9 * last.input_tokens for last, now in pairwise(usages))


@pytest.mark.parametrize("make_call", [through, lambda name, **arguments: ToolCall(name, arguments)])
def test_a_call_is_checked_approved_timed_and_logged_under_its_real_name(serve, monkeypatch, make_call):
    monkeypatch.setenv("AIRWING_MODES__COPILOT__NEEDS_APPROVAL", "lock_order")

    @tool(deferred=True, timeout=0.01, idempotent=True)
    async def slow() -> None:
        await asyncio.Future()

    calls = [make_call("lock_order", id="many"), make_call("lock_order", id="7"), make_call("slow")]
    model = ScriptedModel([*calls, "done"])
    client = serve(Agent("a", model=model, tools=[*DEFERRED, slow]))
    job = client.submit("Go.", agent="a")
    [waiting] = pending(job)
    assert (waiting.name, waiting.arguments) == ("lock_order", {"id": 7})
    job.approve(waiting.id)
    job.result(60)

    invalid, approved, late = finished(job)
    assert (invalid.name, invalid.outcome) == ("lock_order", "error")
    assert "Lock one order." in invalid.content and '"required":["id"]' in invalid.content
    assert (approved.name, approved.content) == ("lock_order", "lock order 7")
    assert (late.name, late.content) == ("slow", "The tool timed out after 0.01 seconds. It is safe to call again.")
    events = list(job.events())
    assert [event.call_id for event in events if event.type == "call_started"] == [approved.call_id]
    assert '"name": "call_tool"' not in json.dumps([event.to_dict() for event in events[1:]])
    sent = [(c.name, c.arguments) for item in model.requests[-1].messages for c in getattr(item, "calls", ())]
    assert sent == [(c.name, c.arguments) for c in calls]


def test_repeats_are_a_loop_however_the_call_is_made(serve):
    ways = [through("list_order", id=1), ToolCall("list_order", {"id": 1})]
    client = serve(
        Agent("a", model=ScriptedModel(ways * 20), tools=DEFERRED),
        Agent("b", model=ScriptedModel(ways[1:] * 40), tools=EAGER),
    )
    jobs = [client.submit("Go.", agent=name) for name in "ab"]
    mixed, plain = ([event.type for event in job.events()] for job in jobs)
    assert mixed == plain
    assert jobs[0].info().reason == jobs[1].info().reason != "model_rejected"


@pytest.mark.parametrize(
    ("arguments", "name", "result"),
    [
        ({"name": "list_order", "arguments": '{"id": 3}'}, "list_order", "list order 3"),
        ({"name": "list_order", "id": 3}, "list_order", "list order 3"),
        ({"name": "get_todo", "arguments": None}, "get_todo", "No todos yet."),
        ({"name": "list_order", "arguments": "{id"}, "list_order", "must be one JSON object"),
        ({"name": "list_order", "arguments": '{"id": NaN}'}, "list_order", "must be JSON data"),
        ({"name": "list_order", "arguments": [3]}, "list_order", "must be one JSON object"),
        ({"name": "list_ordre", "arguments": {}}, "call_tool", "Did you mean 'list_order'? Find tools with search_"),
        ({"name": "call_tool", "arguments": {}}, "call_tool", "Unknown tool"),
        ({"name": ["list_order"], "arguments": {}}, "call_tool", "The tool did not run"),
        ({}, "call_tool", "The tool did not run"),
    ],
)
def test_call_tool_takes_what_models_send_or_says_what_is_wrong(arguments, name, result):
    model = ScriptedModel([ToolCall("call_tool", arguments), "done"])
    Agent("a", model=model, tools=DEFERRED).run("Go.")
    message = model.requests[-1].messages[-1]
    assert message.name == name and result in message.content
    check_request(model.requests[-1])


EDITS = {
    "masked": [ToolCall("page", {"n": n}) for n in range(8)],
    "summarised": [
        ModelReply(content=f"Thought {n}. " + "I think so. " * 400, calls=(ToolCall("add_todo", {"item": f"t{n}"}),))
        for n in range(8)
    ],
    "rewound": [[ToolCall("dmail", {"action": "send", "checkpoint_id": 0, "message": "Again."}), search("copy_order")]],
}


def playing(*steps):
    """A model that takes these steps and then says "done". A request for a summary takes none of them."""
    left = list(steps)
    return ScriptedModel(lambda request: "Much was done." if not request.tools else left.pop(0) if left else "done")


@pytest.mark.parametrize("edit", EDITS)
def test_found_tools_join_the_list_when_the_view_is_edited_and_go_on_to_later_jobs_and_forks(serve, monkeypatch, edit):
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__WORKING_TOKENS", "9000")
    model = playing(search("merge_ticket"), ToolCall("lock_order", {"id": 1}), *EDITS[edit])
    agent = Agent("a", model=model, tools=[page, *DEFERRED])
    deployed = replace(agent, name="deployed", tools=[each for each in agent.tools if each.name != "merge_ticket"])
    client = serve(agent, deployed)
    job = client.submit("Go.", agent="a", mode="navigator", session="s")
    job.result(60)
    assert edit in [event.type for event in job.events()]

    requests = [request for request in model.requests if request.tools]
    first, last = listed(requests[0]), listed(requests[-1])
    assert last == [*first, *["copy_order"] * (edit == "rewound"), "lock_order", "merge_ticket"]
    for request in requests[1:]:
        assert "merge_ticket" in listed(request) or any("## merge_ticket" in m.content for m in request.messages)
        size = text_tokens(request.instructions) + tools_tokens(request.tools) + sum(map(item_tokens, request.messages))
        assert size <= 9_000

    for session in (client.session("s").fork().id, "s"):
        client.submit("More.", agent="a", mode="navigator", session=session).result(60)
        assert listed(model.requests[-1]) == last
    client.submit("More.", agent="deployed", mode="navigator", session="s").result(60)
    assert listed(model.requests[-1]) == last[:-1]
    client.submit("New.", agent="a", mode="navigator").result(60)
    assert listed(model.requests[-1]) == first


@pytest.mark.parametrize(("working", "eager", "count"), [("90000", 0, MAX_LISTED), ("6000", 0, 6), ("90000", 107, 3)])
def test_only_the_latest_found_tools_are_listed(monkeypatch, working, eager, count):
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__WORKING_TOKENS", working)
    names = [each.name for each in DEFERRED[-30:]]
    rewind = ToolCall("dmail", {"action": "send", "checkpoint_id": 0, "message": "Again."})
    model = playing(*map(search, names), through(names[0], id=1), rewind, through(names[1], id=2))
    Agent("a", model=model, tools=[*EAGER[:eager], *DEFERRED[-30:]]).run("Go.", mode="navigator")
    found = listed(model.requests[-1])[len(model.requests[0].tools) :]
    assert found == sorted([names[0], *names[-(count - 1) :]])
    assert len(model.requests[-1].tools) <= 128
    assert model.requests[-1].messages[-1].content.endswith(" 2")  # one that has left the list still runs


def test_a_tool_that_spoils_the_state_does_not_break_the_job():
    class Spoil(ContextAwareTool):
        name = "spoil"

        def execute(self, value: str):
            self.context.state = {"found_tools": json.loads(value)}

    spoils = [ToolCall("spoil", {"value": value}) for value in ("3", '{"names": [[], 1]}', '{"names": "x"}')]
    model = playing(search("copy_order"), *spoils, *EDITS["rewound"])
    Agent("a", model=model, tools=[Spoil(), *DEFERRED]).run("Go.", mode="navigator")
    assert listed(model.requests[-1])[-2:] == ["call_tool", "copy_order"]


def test_schemas_that_are_not_sent_leave_results_whole_and_raise_no_warning(caplog):
    warn_once.cache_clear()

    def result(tools):
        model = playing(ToolCall("long", {}))
        long = tool(lambda: "It is so. " * 1_200, name="long")
        Agent("a", model=model, tools=[long, *tools]).run("Go.", mode="navigator")
        return model.requests[-1].messages[-1].content

    with caplog.at_level(logging.WARNING):
        assert result(DEFERRED) == "It is so. " * 1_200
        assert caplog.messages == []
        assert all(len(result(EAGER)) < 3_000 for _ in range(2))
    [warning] = caplog.messages
    assert "working limit of 24,000" in warning and "deferred=True" in warning


def test_a_tool_that_is_gone_after_a_deploy_is_an_error_that_the_model_can_read(serve):
    client = serve(
        *(Agent(n, model=FollowsScript(), tools=tools) for n, tools in (("old", DEFERRED), ("new", DEFERRED[1:]))),
        Agent("none", model=FollowsScript()),
    )
    use = {"name": "call_tool", "arguments": {"name": "create_invoice", "arguments": {"id": 1}}}
    outputs = [client.submit(script(use), agent=name, session="s").result(60).output for name in ("old", "new", "none")]
    assert outputs[0] == "create invoice 1"
    assert outputs[1].startswith("Unknown tool 'create_invoice'.") and outputs[1].endswith("with search_tools.")
    assert outputs[2].startswith("Unknown tool 'call_tool'.")


def test_a_call_written_as_text_is_noticed_for_a_deferred_tool_too():
    model = ScriptedModel(["list_order(id=3)", "done"])
    assert Agent("a", model=model, tools=DEFERRED).run("Go.").output == "done"


AGENTS = """
from airwing.tools import tool
from airwing.workers import Agent
from support.agents import effect

tools = [tool(effect._function, name=name, deferred=True) for name in ("early_one", "late", "unused")]
agent = Agent("a", model="openai-chat:test", tools=tools)
"""


def test_the_worker_that_takes_over_sends_the_same_request_and_does_not_repeat_the_call(fleet, tmp_path):
    steps = [
        Call("search_tools", {"query": "early_one"}),
        Call("dmail", {"action": "send", "checkpoint_id": 0, "message": "Again."}),
        Call("call_tool", {"name": "late", "arguments": {"label": "once", "gate": "never"}}),
        "done",
    ]
    (tmp_path / "deferring.py").write_text(AGENTS)
    with ModelServer(steps) as server:
        env = server.env | {"AIRWING_AGENTS": "deferring.py", "AIRWING_MODE": "navigator", "AIRWING_LEASE_SECONDS": "2"}
        first = fleet.fork(**env)
        job = fleet.client.submit("Go.", agent="a", mode="navigator")
        wait_until(fleet.effects, 60)
        first.kill()
        fleet.fork(wait=False, **env)
        assert job.result(60).output == "done"
    before, after = server.requests[-2:]
    assert (after.body["tools"], after.tools[-2:]) == (before.body["tools"], ["call_tool", "early_one"])
    assert after.body["messages"][:-2] == before.body["messages"]
    assert after.messages[-2].calls[0].arguments == steps[2].arguments
    assert (finished(job)[-1].name, finished(job)[-1].outcome, fleet.effects()) == ("late", "unknown", ["once"])
