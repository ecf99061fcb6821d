"""Named sub-agents: their definition, what they have of their own, and what they share with the job above."""

import json
from dataclasses import replace
from typing import Literal

import pytest
from pydantic import BaseModel

from airwing.client import JobFailed, Limits
from airwing.client.blocking import THREAD, inner
from airwing.config.settings import load_settings
from airwing.records import ConfigError, ToolCall
from airwing.stores import KnowledgeStore
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.workers import Agent
from airwing.workers.registry import by_name, load_registry
from support.agents import FollowsScript, call, script


def agent(name, **definition):
    return Agent(name, **{"model": FollowsScript()} | definition)


def hand(name, *steps):
    return call("delegate", task=script(*steps), **({"agent": name} if name else {}))


def run(client, *steps, **options):
    job = client.submit(script(*steps), agent="lead", **{"mode": "navigator"} | options)
    return job, job.result(60).output


def started(client, parent_id):
    """The first event of the only child."""
    (child,) = client.jobs(parent=parent_id)
    return next(event for event in client.job(child.id).events() if event.type == "job_started")


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        ({"subagents": agent("x")}, "must be a list of agents"),
        ({"subagents": ["x"]}, "must hold Agent objects, not 'x'"),
        ({"subagents": [agent("lead")]}, "Two agents are named 'lead'"),
        ({"subagents": [agent("x"), agent("y", subagents=[agent("x")])]}, "subagents of 'lead' and of 'y'"),
        ({"subagents": [agent(f"x{n}") for n in range(65)]}, "the limit is 64"),
        ({"description": None}, "description must be a string"),
        ({"description": "x" * 3_000}, "limit of 2,048 bytes"),
    ],
)
def test_a_bad_definition_is_refused(definition, words):
    with pytest.raises(ConfigError, match=f"Agent 'lead': .*{words}"):
        agent("lead", **definition)


def test_sub_agents_are_registered_at_any_depth_and_may_be_shared():
    leaf = agent("leaf")
    lead = agent("lead", subagents=[agent("middle", subagents=[leaf]), leaf, leaf])
    assert set(by_name([lead, leaf])) == {"assistant", "lead", "middle", "leaf"}
    with pytest.raises(ConfigError, match=r"Two agents are named 'leaf'.*subagents of 'lead'"):
        by_name([lead, agent("leaf")])


def test_a_worker_finds_sub_agents_and_their_tools_and_warns_if_none_can_be_called(tmp_path, monkeypatch, caplog):
    (tmp_path / "boss_team.py").write_text(
        "from airwing.workers import Agent\n"
        "from support.agents import effect\n"
        "boss = Agent('boss', subagents=[Agent('helper', tools=[effect], tool_groups=['human'])])\n"
    )
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__NEEDS_APPROVAL", "effect")
    settings = load_settings(agents=str(tmp_path / "boss_team.py"), model="offline")
    assert "helper" in load_registry(settings, ["pilot", "navigator"]).agents
    assert "subagents" not in caplog.text
    registry = load_registry(settings, ["pilot"])
    assert "Agent 'boss' has subagents" in caplog.text and "(pilot) binds the group 'delegation'" in caplog.text
    assert "to its tool_groups" in registry.delegation_warning(replace(registry.agents["boss"], tool_groups=[]))


def test_the_model_is_offered_the_sub_agents_and_told_of_a_wrong_name():
    model = ScriptedModel([ToolCall("delegate", {"task": "Go.", "agent": "nobody"}), "Done."])
    team = [agent("reader", description="Reads\n  documents."), agent("writer")]
    Agent("lead", model=model, subagents=team).run("Go.", mode="navigator")
    (spec,) = [tool for tool in model.requests[0].tools if tool.name == "delegate"]
    choice = spec.parameters["properties"]["agent"]
    assert choice["enum"] == ["reader", "writer"] and spec.parameters["required"] == ["task"]
    assert choice["description"].endswith("\n- reader: Reads documents.\n- writer")
    error = model.requests[1].messages[-1]
    assert error.is_error and "reader" in error.content and "writer" in error.content

    Agent("lead", model=(plain := ScriptedModel(["Done."]))).run("Go.", mode="navigator")
    (spec,) = [tool for tool in plain.requests[0].tools if tool.name == "delegate"]
    assert list(spec.parameters["properties"]) == ["task", "files"] and "fresh agent" in spec.description


def test_without_the_group_there_is_no_delegate(serve):
    _, output = run(serve(agent("lead", subagents=[agent("x")])), hand("x", "Hi."), mode="pilot")
    assert "Unknown tool 'delegate'" in output


def test_a_mode_that_demands_approval_of_delegation_covers_named_calls(serve, monkeypatch):
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__NEEDS_APPROVAL", "delegation")
    job = serve(agent("lead", subagents=[agent("x")])).submit(script(hand("x", "Hi.")), agent="lead", mode="navigator")
    assert next(event for event in job.events() if event.type == "call_waiting").kind == "approval"


class Verdict(BaseModel):
    ok: bool
    rows: list[int]
    why: str = ""


def test_a_named_child_runs_its_own_definition_and_answers_in_validated_json(serve):
    def count() -> int:
        """Count."""
        return 3

    model = ScriptedModel([ToolCall("count"), "No JSON.", '```json\n{"ok": "yes", "rows": [1], "why": "größer"}\n```'])
    checker = Agent("checker", instructions="Check it.", model=model, tools=[count], output_type=Verdict)
    client = serve(agent("lead", instructions="Lead.", subagents=[checker]))
    job, output = run(client, call("delegate", task="Check.", agent="checker"))
    assert output == '{"ok": true, "rows": [1], "why": "größer"}'
    start = started(client, job.id)
    assert (start.agent, start.model, start.instructions[:9]) == ("checker", model.name, "Check it.")
    assert model.requests[1].messages[-1].content == "3"


def test_a_typed_string_is_json_and_a_clone_answers_in_text():
    judge = agent("judge", output_type=Literal["yes", "no"])
    assert agent("lead", subagents=[judge]).run(script(hand("judge", '"yes"')), mode="navigator").output == '"yes"'
    with InMemoryClient([agent("lead", subagents=[judge], output_type=int)]) as client:
        job, output = run(client, hand(None, "Plain text."), "1")
        assert output == 1 and "Plain text." in [e.content for e in job.events() if e.type == "call_finished"]


def test_citations_in_a_typed_answer_are_renumbered_and_its_lists_are_left_alone():
    (store := KnowledgeStore()).add("a", "Apples are red.")
    store.add("b", "Pears are green.")
    lead = agent("lead", subagents=[agent("checker", output_type=Verdict)])
    child = hand("checker", call("search_knowledge", query="pears"), '{"ok": true, "rows": [1], "why": "Green [1]."}')
    result = lead.run(script(call("search_knowledge", query="apples"), child), mode="navigator", knowledge=store)
    assert json.loads(result.output) == {"ok": True, "rows": [1], "why": "Green [2]."}


def test_groups_come_from_the_mode_and_not_from_the_parent(serve):
    researcher = agent("researcher", tool_groups=["knowledge", "human", "delegation"])
    client = serve(agent("lead", tool_groups=["delegation"], subagents=[researcher]))
    job, output = run(client, hand(None, hand("researcher", "Found.")))
    clone = started(client, job.id)
    tools = started(client, clone.job_id).tools
    assert (output, clone.tools) == ("Found.", ("delegate",))
    assert "search_knowledge" in tools and not {"ask_user", "write_file", "delegate"} & {*tools}

    job, output = run(client, hand("researcher", hand(None, "Again.")))
    assert output == "Again.", "a clone of a sub-agent does without the missing group too"


def test_steps_are_the_childs_own_within_the_submitted_limits_and_money_is_shared(serve):
    team = [agent("free"), agent("brief", limits=Limits(max_steps=4))]
    client = serve(agent("lead", limits=Limits(max_steps=3), subagents=team))
    for name, steps in (("free", 9), ("brief", 4), (None, 3)):
        job, _ = run(client, hand(name, "Done."), "Done.", limits=Limits(max_steps=9))
        assert started(client, job.id).limits.max_steps == steps

    busy = hand("free", *(call("add_todo", item=str(n)) for n in range(20)))
    with pytest.raises(JobFailed, match="max_cost") as failure:
        run(client, busy, limits=Limits(max_cost=0.05))
    assert failure.value.info.usage.cost == pytest.approx(0.05)


def test_a_named_child_keeps_the_knowledge_filter_and_knows_the_agents_above_it(serve):
    client = serve(agent("lead", subagents=[agent("middle", subagents=[agent("leaf")])]))
    client.knowledge().add("open", "The code is 1.", metadata={"acl": "all"})
    client.knowledge().add("secret", "The code is 2.", metadata={"acl": "staff"})
    search = hand("middle", hand("leaf", call("search_knowledge", query="code")))
    _, output = run(client, search, knowledge_filter={"acl": "all"})
    assert "code is 1" in output and "code is 2" not in output
    leaf = inner(client.job(client.jobs(agent="leaf")[0].id))
    assert THREAD.wait(leaf._load()).spec.parent_agents == ("middle", "lead")


def test_a_model_given_to_run_or_to_the_test_client_replaces_the_sub_agents_too():
    lead = Agent("lead", model="openai:unused", subagents=[Agent("helper", model="openai:unused")])
    prompt = script(hand("helper", "Helped."))
    assert lead.run(prompt, mode="navigator", model=FollowsScript()).output == "Helped."
    with InMemoryClient([lead], model=FollowsScript()) as client:
        assert run(client, hand("helper", "Helped."))[1] == "Helped."
