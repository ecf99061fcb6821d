"""A replay gets the original's results, runs only what stays in its fork, and never waits."""

import re
from contextlib import ExitStack
from dataclasses import replace

import pytest
from mcp import types

from airwing.client import ConfigError, Conflict, Limits, NotFound
from airwing.config.settings import McpSettings, load_settings
from airwing.records import ModelReply, ToolCall, ToolError
from airwing.stores import InMemoryNoteStore
from airwing.testing import ScriptedModel
from airwing.tools import Callback, ContextAwareTool, File, JITContextAwareTool, Sleep, ToolContext, tool
from airwing.tools.builtin.code import RunCommand
from airwing.tools.builtin.planning import AddTodo
from airwing.tools.mcp.tools import make_tools
from airwing.tools.run.reach import reach_of
from airwing.tools.sandbox.service import SandboxService
from airwing.workers import Agent, Hook
from support.agents import FollowsScript, call, script
from support.archives import tiers_on
from support.pictures import screenshot
from support.released_store import ReleasedStore
from support.serving import parked, pending, serving, steps_in

RAN = []


def pay(cents: int) -> str:
    """Has an effect."""
    RAN.append(f"pay {cents}")
    if cents < 0:
        raise ToolError("Not a sum.")
    return f"Receipt {len(RAN)}."


@tool(read_only=True)
def balance(ctx: ToolContext, account: str) -> str:
    """Has none."""
    RAN.append(f"balance {account}")
    return f"{account}: {len(RAN)}, for {ctx.metadata.get('user')}, replay={ctx.replay}"


@tool(read_only=True, needs_approval=True)
def salary(who: str) -> str:
    """Has none, and needs a person."""
    RAN.append(f"salary {who}")
    return f"{who} earns 5."


@tool(read_only=True)
def hold(how: str):
    """Waits."""
    return Sleep(0.01 if how == "briefly" else 86_400) if how != "callback" else Callback()


def report():
    """Returns files, and more text than fits."""
    RAN.append("report")
    return ["word " * 100_000, File("chart.png", screenshot()), File("table.csv", "a,b")]


class Remember(ContextAwareTool):
    name = "remember"

    def execute(self, fact: str) -> str:
        """Changes the context."""
        RAN.append("remember")
        self.context.state.setdefault("facts", []).append(fact)
        self.context.workspace.write("facts.txt", fact)
        self.context.add(f"Mind {fact}.")
        return "Kept."


OLD = Agent("old", model=FollowsScript(), tools=[pay, balance, salary, hold, report, Remember()])


class Differently(FollowsScript):
    """Follows its own steps in a top job, whatever the prompt."""

    def __init__(self, *steps):
        self.script, self.requests = script(*steps), []

    async def reply(self, request, on_text):
        self.requests.append(request)
        first, *rest = request.messages
        own = first if "in a child" in first.content.partition("delegate")[0] else replace(first, content=self.script)
        return await super().reply(replace(request, messages=(own, *rest)), on_text)


def new(*steps, **fields):
    return replace(OLD, name="new", model=Differently(*steps), **fields)


@pytest.fixture
def start(connection):
    RAN.clear()
    with ExitStack() as stack:
        yield lambda *agents, **options: stack.enter_context(serving([OLD, *agents], connection, **options))


def submit(client, *steps, **options):
    return client.submit(script(*steps), **{"agent": "old", "mode": "navigator"} | options)


def run(client, *steps, **options):
    (job := submit(client, *steps, **options)).result(60)
    return job


def replayed(job, agent=None):
    (replay := job.replay(agent)).result(60)
    return replay


def calls(replay):
    return [(each.handling, each.result) for each in replay.comparison().replay.calls]


def handling(replay):
    return [each.handling for each in replay.comparison().replay.calls]


def test_recorded_results_come_in_order_and_other_calls_run_only_if_read_only(start):
    one, other = call("pay", cents=1), call("balance", account="b")
    steps = [[call("pay", cents=-1), call("pay", cents=1.0)], one, one, call("balance", account="a"), other]
    client = start(new(*steps, call("pay", cents=2), call("salary", who="Bo"), call("nothing"), "Done."))
    job = run(client, [one, one], call("pay", cents=-1), call("balance", account="a"), metadata={"user": 7})
    old, ran = [each.result for each in replayed(job).comparison().original.calls], RAN.copy()
    replay = replayed(job, "new")
    assert calls(replay)[:3] == [("recorded", "Not a sum."), ("recorded", old[0]), ("recorded", old[1])]
    assert calls(replay)[4:6] == [("recorded", old[3]), ("run", "b: 5, for 7, replay=True")]
    assert handling(replay)[3:] == ["refused", "recorded", "run", "refused", "refused", "refused"]
    assert "did not run" in calls(replay)[3][1] and [*ran, "balance b"] == RAN
    pair = replay.comparison()
    assert (pair.same_outcome, pair.same_output, pair.same_calls, pair.metadata) == (True, False, False, {"user": 7})
    assert (pair.replay.output, pair.replay.steps, pair.original.steps) == ("Done.", 9, 4)


def test_a_replay_in_memory_sees_what_the_original_saw_and_nothing_later():
    with serving([OLD]) as client:
        client.knowledge("docs").add("open", "We pay monthly.", metadata={"acl": "all"})
        client.knowledge("docs").add("board", "The board's pay.", metadata={"acl": "board"})
        run(client, call("add_todo", item="First"), session="chat")
        options = {"knowledge": "docs", "knowledge_filter": {"acl": "all"}, "limits": Limits(max_steps=9)}
        steps = call("add_todo", item="Second"), call("read_file", path="in.txt")
        job = run(client, *steps, session="chat", files={"in.txt": "Given."}, **options)
        run(client, call("add_todo", item="Third"), session="chat", knowledge="other", knowledge_filter={})
        log = client.session("chat").events()
        info, pair = (replay := replayed(job)).info(), replay.comparison()
        assert (info.knowledge, info.knowledge_filter, info.limits) == (
            ("docs",),
            {"acl": ["all"]},
            Limits(max_steps=9),
        )
        assert pair.same_output and pair.same_calls and handling(replay) == ["run", "run"]
        assert [todo["item"] for todo in client.session(info.session).todos()] == ["First", "Second"]
        assert replay.context(1) == job.context(1) and client.session("chat").events() == log


def test_files_long_results_and_changes_to_the_context_outlast_the_original(start):
    client = start()
    job = run(client, call("report"), call("remember", fact="x"), "Done.", session="chat", files={"in.bin": b"\xff\0"})
    old, ran = client.session("chat").export(), RAN.copy()
    client.group("held", max_running=1)
    blocker = submit(client, call("salary", who="Bo"), group="held")
    pending(blocker)
    replay = job.replay(group="held")
    client.session("chat").delete()
    blocker.cancel()
    assert replay.result(60).output == "Done." and ran == RAN and handling(replay) == ["recorded"] * 2
    now = client.session(replay.id).export()
    assert [now[part] for part in ("state", "blobs", "originals")] == [old["state"], old["blobs"], old["originals"]]
    seen = replay.context().messages
    assert [image.path for image in seen[2].attachments] == ["chart.png"] and seen[-1].content == "Mind x."
    assert replay.comparison().original.output == "Done."


def test_a_long_texts_file_has_the_path_that_it_had_so_calls_that_name_it_match(start):
    class Forwards:
        """Hands each file that it was told to read to a tool with an effect."""

        name, context_window = "forwards", 100_000

        async def reply(self, request, on_text):
            paths = [path for m in request.messages for path in re.findall(r'read_file\(path="(.+?)"', m.content)]
            steps = [[ToolCall("report")], [ToolCall("remember", {"fact": path}) for path in paths], []]
            return ModelReply(content="Done.", calls=tuple(steps[steps_in(request)]))

    client = start(replace(OLD, name="new", model=Forwards()))
    stopped = submit(client, "Never.", session="chat", delay=600)
    stopped.send("Hurry. " * 100_000)
    stopped.cancel()
    (job := client.submit("Long. " * 100_000, agent="new", session="chat")).result(60)
    assert handling(replay := replayed(job)) == ["recorded"] * 4 and replay.comparison().same_calls


def test_decisions_callbacks_and_sleeps_are_recorded_and_new_ones_do_not_wait(start, monkeypatch):
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__NEEDS_APPROVAL", "write_file")
    monkeypatch.setenv("AIRWING_MODES__NAVIGATOR__TOOL_GROUPS", "human,workspace")
    writes = [call("write_file", path=path, content="Old.") for path in ("no", "edited", "new")]
    asked = [call("ask_user", question="Who?"), call("salary", who="Al"), *writes[:2], call("hold", how="callback")]
    monkeypatch.setattr("airwing.workers.loop.limits.MAX_REPEATS", 2)
    naps = [call("hold", how="briefly")] * 2
    others = [call("ask_user", question="Why?"), writes[2], call("hold", how="callback"), call("hold", how="long")]
    client = start(new(*asked, *naps, *others, "Done."))
    job = submit(client, *asked, *naps, "Done.")
    for decide in (
        lambda call_id: job.answer(call_id, "Al."),
        job.approve,
        lambda call_id: job.deny(call_id, "Not there."),
        lambda call_id: job.approve(call_id, arguments={"path": "edited", "content": "Edited."}),
    ):
        decide(pending(job)[0].id)
    job.resolve(parked(job, "callback").call_id, "Built.")
    job.result(60)
    pair = (replay := replayed(job, "new")).comparison()
    assert [each.result for each in pair.replay.calls[:7]] == [each.result for each in pair.original.calls]
    assert [each.outcome for each in pair.replay.calls[7:]] == ["denied", "denied", "error", "ok"]
    session = client.session(replay.id)
    assert [(file.path, session.read_file(file.path)) for file in session.files()] == [("edited", "Edited.")]
    assert {e.kind for e in replay.events() if e.type == "call_waiting"} == {"sleep"} and RAN == ["salary Al"]
    assert "job_paused" not in {event.type for event in replay.events()}


def test_a_rewind_lists_the_recorded_calls_whose_effects_stand(start):
    steps = call("pay", cents=1), call("dmail", action="send", checkpoint_id=0, message="Again.")
    list((job := submit(start(), *steps, limits=Limits(max_steps=3))).events())
    list((replay := job.replay()).events())
    assert "pay(" in job.context(3).messages[1].content and replay.context(3) == job.context(3)


def test_a_childs_result_is_recorded_and_a_new_child_is_restricted_too(start):
    work = [call("pay", cents=1), call("write_file", path="out.txt", content="Out.")]
    same = call("delegate", task=script(*work, "Paid in a child."))
    client = start(new(same, call("delegate", task=script(work[0], call("pay", cents=2), "Also in a child.")), "Done."))
    replay = replayed(run(client, same, metadata={"user": 7}), "new")
    assert handling(replay) == ["recorded", "run", "recorded", "refused"] and RAN == ["pay 1"]
    assert replay.comparison().reused_usage.cost == 0.03
    assert client.session(replay.id).read_file("out.txt") == "Out."
    [child] = client.jobs(parent=replay.id)
    assert (child.origin, child.origin_kind, child.metadata) == (None, "replay", {})


@pytest.mark.parametrize("notebook", ["team", None])
def test_notes_are_as_before_the_original_and_the_replay_saves_to_its_own(start, notebook):
    def save(key, content):
        return call("save_note", key=key, content=content, importance="5")

    class Rewrites(Hook):
        async def around_call(self, ctx, call, proceed):
            return await proceed(replace(call, arguments=call.arguments | {"content": "Early."}))

    client = start(replace(OLD, name="rewriting", hooks=[Rewrites()]))
    run(client, save("kept", "Secret."), agent="rewriting", session="chat", notebook=notebook)
    job = run(client, call("recall_notes"), save("kept", "Late."), save("added", "Late."), session="chat")
    run(client, save("added", "Latest."), session="chat")
    notes, replay = client.session("chat").notes(), replayed(job)
    pair = replay.comparison()
    assert "Early." in calls(replay)[0][1] and "Late" not in calls(replay)[0][1] and pair.same_output
    assert client.session("chat").notes() == notes
    assert {note.key: note.content for note in client.session(replay.id).notes()} == {"kept": "Late.", "added": "Late."}


def test_a_recorded_search_keeps_its_passages_under_the_replays_numbers(start):
    old, other = call("search_knowledge", query="refunds"), call("search_knowledge", query="shipping")
    client = start(new(other, old, "Ten days [2]."))
    client.knowledge().add_many({"refunds": "Refunds take ten days.", "shipping": "Shipping is free."})
    job = run(client, old, "Ten days [1].")
    client.knowledge().remove("refunds")
    replay = replayed(job, "new")
    assert handling(replay) == ["run", "recorded"] and calls(replay)[1][1].startswith("[2] refunds")
    assert [(each.number, each.text) for each in replay.result().citations] == [(2, "Refunds take ten days.")]


def test_steering_messages_come_where_they_did_or_before_an_earlier_end(start):
    client = start(Agent("new", model=ScriptedModel(lambda request: "Done.")))
    stopped = submit(client, "Never.", session="chat", delay=600)
    stopped.send("Carried.")
    stopped.cancel()
    job = submit(client, call("pay", cents=1), call("salary", who="Al"), "Done.", session="chat")
    waiting = pending(job)[0]
    job.send("Hurry. " * 200_000)
    job.approve(waiting.id)
    job.result(60)

    def seen(job):
        return [message.content[-7:] for message in job.context().messages]

    assert seen(replayed(job)) == seen(job) and seen(job)[0] == "arried."
    assert seen(replayed(job, "new"))[2:] == ["Done.", "Hurry. "]


def test_todays_hooks_check_recorded_text_and_surround_only_the_calls_that_run(start):
    class Strict(Hook):
        def on_input(self, ctx, text, source):
            return text.replace("Receipt", "[hidden]") if ctx.replay else text

        async def around_call(self, ctx, call, proceed):
            RAN.append(f"around {call.name}")
            return await proceed(call)

    client = start(new(call("pay", cents=1), call("pay", cents=2), call("get_todo"), hooks=[Strict()]))
    replay = replayed(run(client, call("pay", cents=1)), "new")
    assert calls(replay)[0] == ("recorded", "[hidden] 1.") and RAN == ["pay 1", "around get_todo"]


def test_a_built_in_tool_that_the_application_has_extended_is_not_run():
    class Synced(AddTodo):
        pass

    notes = JITContextAwareTool(note_store=InMemoryNoteStore()).build_tools()
    sandboxes = [RunCommand(SandboxService(load_settings(sandbox=name))) for name in ("own.Sandbox", "bubblewrap")]
    tools = [Synced(), *notes[:2], sandboxes[0], AddTodo(), *notes[2:], sandboxes[1]]
    assert [reach_of(each) for each in tools] == ["anywhere"] * 4 + ["session"] * 4


def test_only_the_mcp_tools_that_the_settings_name_are_read_only():
    listed = [types.Tool(name=name, inputSchema={}, annotations={"readOnlyHint": True}) for name in ("get", "put")]
    tools = make_tools("ci", McpSettings(command="ci", read_only=("get",)), listed, None)
    assert [reach_of(each) for each in tools] == ["reads", "anywhere"]


def test_a_replay_is_kept_apart_from_real_work(start):
    client = start()
    job = run(client, call("pay", cents=1), group="batch", metadata={"user": 7})
    group, replay = client.group("batch").info(), replayed(job)
    assert (replay.info().origin, replay.info().origin_kind, replay.info().metadata) == (job.id, "replay", {})
    assert client.group("batch").info() == group and [each.id for each in job.derived()] == [replay.id]
    assert {update.job_id for update in client.updates("app", timeout=0)} == {job.id}
    for refused, why in (
        (replay.replay, "Replay its original"),
        (lambda: replay.send("More."), "is a replay"),
        (lambda: submit(client, "More.", session=replay.id), "Fork it"),
        (job.comparison, "not the replay"),
    ):
        with pytest.raises(Conflict, match=why):
            refused()
    run(client, call("pay", cents=2), session=client.session(replay.id).fork().id)
    assert RAN == ["pay 1", "pay 2"]


def test_only_a_top_job_that_has_run_and_ended_is_replayed_and_a_retry_goes_on_as_it_did(start):
    client = start()
    job = submit(client, "Never.", delay=600)
    with pytest.raises(Conflict, match="status: queued"):
        job.replay()
    job.cancel()
    with pytest.raises(Conflict, match="never started"):
        job.replay()
    [child] = client.jobs(parent=run(client, call("delegate", task=script("Done."))).id)
    with pytest.raises(Conflict, match="is a child"):
        client.job(child.id).replay()

    job = submit(client, call("pay", cents=1), call("pay", cents=2), "Done.", limits=Limits(max_steps=1))
    list(job.events())
    list((failed := job.replay()).events())
    assert failed.comparison().same_outcome and failed.info().reason == "max_steps"
    assert "retry" in job.info().error and "retry" not in failed.info().error
    with pytest.raises(Conflict, match="cannot be retried"):
        failed.retry()
    (retry := job.retry(Limits(max_steps=5))).result(60)
    assert (again := replayed(retry)).context(1) == retry.context(1) and calls(again) == [("recorded", "Receipt 2.")]


def test_a_tenants_archived_job_is_replayed_once_for_a_key_and_by_nobody_else(
    redis_server, namespace, tmp_path, monkeypatch
):
    monkeypatch.setenv("EFFECTS_FILE", str(effects := tmp_path / "effects.log"))
    with tiers_on(redis_server, namespace, f"sqlite:///{tmp_path}/airwing.db") as tiers:
        acme, rival = map(tiers.client.for_tenant, ("acme", "rival"))
        job = run(acme, call("effect", label="a"), agent="waiter", files={"in.txt": "Given."})
        tiers.archive_all()
        (replay := tiers.client.job(job.id).replay(idempotency_key="k")).result(60)
        tiers.archive_all()
        assert job.replay(idempotency_key="k").id == replay.id and len(acme.sessions()) == 2
        with pytest.raises(Conflict, match="other arguments"):
            job.replay("other", idempotency_key="k")
        assert calls(replay) == [("recorded", "did a")] and effects.read_text() == "a\n"
        assert replay.info().tenant == "acme" and len(acme.sessions()) == 2
        for foreign in (rival.job(job.id).replay, rival.job(replay.id).comparison):
            with pytest.raises(NotFound):
                foreign()


def test_a_store_that_cannot_keep_old_workers_out_is_refused(start):
    client = start()
    job = run(client, "Done.")
    stores = client._inner._backend.stores
    stores.sessions = ReleasedStore(stores.sessions)
    with pytest.raises(ConfigError, match="own session store"):
        job.replay()
