import pytest

from airwing.context import Context
from airwing.context.log.fold import Fold
from airwing.context.log.past_view import view_at
from airwing.records import (
    CallStarted,
    CallWaiting,
    InvalidInput,
    MessageAdded,
    ModelReplied,
    NotFound,
    ToolError,
    UnsupportedVersion,
    UserMessage,
)
from airwing.records.context_events import Masked, Summarised
from airwing.records.log import decode


def checkpoint(context):
    return context.checkpoint()


def rewind(number, message="Go left."):
    return lambda context: context.rewind(number, message)


async def test_results_stand_in_call_order_and_messages_wait_for_the_step_to_end(session):
    first, second, third = await session.reply(3)
    await session.finish(third, "3")
    session.commit(MessageAdded(content="Hurry."))
    session.context.add("From a tool.")
    await session.finish(first, "1")
    assert session.texts == ["The task.", "", "1"]
    session.crash()
    await session.finish(second, "2")
    assert session.texts == ["The task.", "", "1", "2", "3", "Hurry.", "From a tool."]


@pytest.mark.parametrize("ended", [True, False], ids=["cancelled", "forked"])
async def test_open_calls_are_closed_before_the_next_job(session, ended):
    started, finished, _ = await session.reply(3)
    session.commit(CallStarted(call_id=started.id))
    await session.finish(finished)
    if ended:
        session.end()
    await session.start("Next.")
    unknown, done, not_run, prompt = session.context.messages[2:]
    assert "outcome unknown" in unknown.content and unknown.is_error
    assert "outcome unknown" not in not_run.content and not_run.is_error
    assert (done.content, prompt.content) == ("done", "Next.")


async def test_an_empty_reply_and_a_retrys_prompt_stay_out_of_the_view(session):
    await session.reply(content=" \n")
    session.end()
    await session.start(continues=True)
    assert session.texts == ["The task."]


async def test_messages_stay_the_same_objects_from_step_to_step(session):
    for _ in range(3):
        await session.step("result")
    before, after = session.requests[-2:]
    assert all(a is b for a, b in zip(before.messages, after.messages[:-2], strict=True))


def test_an_event_of_a_newer_version_is_refused_by_name():
    with pytest.raises(UnsupportedVersion, match="masked/9"):
        Fold().apply(decode(b"masked/9 {}"))


async def test_view_at_gives_what_the_model_saw_at_every_step(make_session):
    session = await make_session(window=2_000).start()
    for step in range(40):
        await session.step(f"{step} " + "word " * 200)
    events = session.events()
    assert session.events(Masked) and session.events(Summarised)
    for reply, request in zip(session.events(ModelReplied), session.requests, strict=True):
        assert view_at(events, reply.id) == (request.instructions, request.messages)
    with pytest.raises(InvalidInput, match="job_started"):
        view_at(events, "1")
    with pytest.raises(NotFound):
        view_at(events, "9999")


async def test_a_rewind_waits_for_the_step_to_end_and_survives_a_crash(session):
    await session.step(checkpoint)
    await session.step("a dead end")
    first, second = await session.reply(2)
    session.context.state["kept"] = True
    session.context.workspace.write("kept.txt", "kept")
    session.context.rewind(1, "Go left.")
    await session.finish(first)
    assert "a dead end" in session.texts
    session.crash()
    await session.finish(second)
    assert session.texts[:-1] == ["The task.", "", "1"]
    assert "Go left." in session.texts[-1]
    assert "a dead end" in [item.content for item in session.context.history]
    assert session.context.state == {"kept": True}
    assert session.context.workspace.read("kept.txt") == "kept"


async def test_checkpoint_0_is_the_start_of_this_job_and_an_earlier_jobs_ids_are_refused(session):
    await session.step(checkpoint)
    await session.reply(content="Answer.")
    await session.start("Second.")
    await session.step(checkpoint)
    with pytest.raises(ToolError, match=r"no checkpoint 1 .*0 \(the start\), 2"):
        session.context.rewind(1, "Back.")
    await session.step(rewind(0))
    assert session.texts[:-1] == ["The task.", "", "1", "Answer.", "Second."]


async def test_a_rewind_keeps_what_the_user_said_since_once(session):
    await session.step(checkpoint)
    session.commit(MessageAdded(content="Use euros."), MessageAdded(content="Stale.", source="tool"))
    await session.step(rewind(1))
    (call,) = await session.reply(1)
    session.commit(MessageAdded(content="And be brief."))
    session.context.rewind(1, "Again.")
    await session.finish(call)
    assert session.texts[3:-1] == ["Use euros.", "And be brief."]


async def test_a_rewind_lists_side_effects_and_answers_even_those_rewound_before(session):
    await session.step("harmless")
    await session.step("refunded", effects=True, arguments={"order": 17})
    (question,) = await session.reply(1)
    session.commit(CallWaiting(call_id=question.id, name="work", kind="question"))
    await session.finish(question, "The blue one.")
    for _ in range(2):
        await session.step(rewind(0))
        assert session.texts[-1].splitlines()[-2:] == [
            '- work({"order":17}) -> refunded',
            "- work({}) -> The blue one.",
        ]
        assert "harmless" not in session.texts[-1]


async def test_several_rewinds_in_a_step_go_to_the_earliest_and_keep_every_message(session):
    await session.step(checkpoint)
    await session.step(checkpoint)
    await session.step(lambda context: context.add("Added."), rewind(2, "One."), rewind(1, "Two."), checkpoint)
    assert session.texts[:4] == ["The task.", "", "1", "Added."]
    assert [text.splitlines()[1] for text in session.texts[4:]] == ["One.", "Two."]
    there = session.texts
    await session.step(rewind(3))
    assert session.texts[:-1] == there


async def test_a_rewind_spends_later_checkpoints_even_before_it_is_logged(session):
    await session.step(checkpoint, checkpoint)
    await session.reply(1)
    session.context.rewind(1, "Back.")
    for bad in (2, -1, True, "1"):
        with pytest.raises(ToolError, match="no checkpoint"):
            session.context.rewind(bad, "Back.")
    session.engine.take_changes()
    with pytest.raises(ToolError, match="no checkpoint"):
        session.context.rewind(2, "Back.")


async def test_a_rewind_across_masks_and_summaries_restores_the_checkpoints_view(make_session):
    session = await make_session(window=2_000).start()
    await session.step("early " * 100, checkpoint)
    there = session.context.messages
    for _ in range(40):
        await session.step("word " * 200)
    assert session.events(Masked) and session.events(Summarised)
    await session.step(rewind(1))
    assert session.context.messages[:-1] == there


def test_a_context_alone_takes_changes_at_once():
    context = Context(task_id="t", system_prompt="Be exact.")
    context.add("one")
    number = context.checkpoint()
    context.add(UserMessage("two"))
    assert [message.content for message in context.messages] == ["one", "two"]
    context.rewind(number, "three")
    assert len(context.messages) == 2 and "three" in context.messages[1].content
    assert len(context.history) == 3
    assert context.system_prompt == "Be exact." and 0 < context.tokens < context.working_tokens == 48_000
    for bad in ("", 7):
        with pytest.raises(InvalidInput):
            context.add(bad)
