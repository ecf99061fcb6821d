"""What the user said outlives summaries, masks and rewinds. The summaries here leave out everything."""

import json
import random
from dataclasses import replace

import pytest

from airwing.context.log import said
from airwing.context.log.fold import Fold
from airwing.context.tokens import text_tokens
from airwing.records import CallDecided, CallWaiting, MessageAdded, ModelError
from airwing.records.context_events import Masked, Rewound, Summarised
from airwing.records.log import decode, encode
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.workers import Agent
from support.model_server import check_request

RULE = "Never book with ZEBRAIR."
PLAIN_RULE = 'Bitte "ZEBRAIR" meiden.\nDanke.'
WINDOW = 6_000


def prose(seed, words=12):
    pick = random.Random(seed)
    return " ".join(pick.choices(["plan", "a", "walk", "by", "the", "river", "town", "lunch", "train"], k=words))


def shown(session):
    return "\n".join(session.texts)


async def chat(session, prompts):
    for prompt in prompts:
        await session.start(prompt)
        await session.reply(content="word " * 300)


async def work(session, steps):
    for _ in range(steps):
        await session.step("word " * 300, content="word " * 150)


async def decide(session, verdict, text):
    (call,) = await session.reply(1, arguments={"question": "Which airline?"})
    kind = "question" if verdict == "answered" else "approval"
    session.commit(CallWaiting(call_id=call.id, name="work", kind=kind))
    session.commit(CallDecided(call_id=call.id, verdict=verdict, text=text))
    await session.finish(call, text)


@pytest.mark.parametrize("down", [False, True], ids=["summary", "excerpts"])
@pytest.mark.parametrize("kind", ["prompt", "message", "answered", "denied"])
async def test_every_request_holds_a_rule_however_it_was_given(make_session, kind, down):
    session = make_session(window=WINDOW)
    session.summary = ModelError("No.", "rejected") if down else session.summary
    await chat(session, map(prose, range(10)))
    await session.start(RULE if kind == "prompt" else "Book a flight.")
    if kind == "message":
        session.commit(MessageAdded(content=RULE))
    elif kind != "prompt":
        await decide(session, kind, RULE)
    session.requests.clear()
    await work(session, 25)
    session.crash()
    await chat(session, map(prose, range(10, 60)))
    assert len(session.events(Summarised)) > 5
    for request in session.requests:
        assert any(RULE in message.content for message in request.messages)
    check_request(session.requests[-1])
    assert ("Which airline?" in shown(session)) >= (kind in ("answered", "denied"))


@pytest.mark.parametrize("words", [500, 30_000], ids=["long", "offloaded"])
@pytest.mark.parametrize("layout", ["{rule} {text}", "{text} {rule}"])
async def test_a_rule_at_either_end_of_a_long_prompt_stays(make_session, layout, words):
    session = make_session(window=WINDOW)
    prompts = [prose(n, 300) for n in range(24)]
    prompts[9] = layout.format(rule=RULE, text=prose(0, words))
    await chat(session, prompts)
    assert RULE in shown(session) and "[earlier prompt, item=" in shown(session)
    assert "search_history(item=N)" in shown(session)


async def test_a_rule_in_any_language_outlasts_prompts_that_repeat(make_session):
    session = make_session(window=WINDOW)
    await chat(session, [PLAIN_RULE if n == 70 else f"Plan day {n}." for n in range(150)])
    assert PLAIN_RULE in shown(session)


async def test_a_long_first_prompt_stays_whole_before_ordinary_ones_are_added(make_session):
    session = make_session(window=8_000)
    await chat(session, [rules := prose(0, 250), *map(prose, range(1, 100))])
    assert rules in shown(session) and "more from the user did not fit" in shown(session)


async def test_thousands_of_turns_fit_with_few_summaries_and_each_turn_is_ranked_once(make_session, monkeypatch):
    ranked, rank = [], said.SaidLog._rank
    monkeypatch.setattr(said.SaidLog, "_rank", lambda log, item: (ranked.append(item), rank(log, item)))
    session = make_session(window=WINDOW)
    await chat(session, [RULE if n == 1_000 else prose(n) for n in range(2_000)])
    summaries = session.events(Summarised)
    assert RULE in shown(session) and prose(0) in shown(session)
    assert len(summaries) < 2_000 / 6 and len(ranked) <= 2_000
    quotes = [event.content[-event.quote_chars :] for event in summaries]
    assert max(map(text_tokens, quotes)) <= session.context.working_tokens / 6
    in_view = sum(message.role == "user" for message in session.context.messages) - 1
    assert f" {2_000 - in_view - quotes[-1].count('[earlier prompt]'):,} more from the user" in quotes[-1]


@pytest.mark.parametrize(
    ("tools", "way_back"),
    [(["search_history"], "search_history(query)"), (["read_file"], 'in the file "inputs/'), ([], "ask the user")],
)
async def test_the_way_back_names_only_bound_tools(make_session, tools, way_back):
    session = make_session(window=WINDOW, tools=tools)
    await chat(session, [prose(0, 30_000), *map(prose, range(1, 60))])
    assert way_back in shown(session)
    assert ("search_history" in shown(session)) == ("search_history" in tools)


async def test_earlier_prompts_read_as_past_and_the_summariser_is_not_shown_the_quotes_again(make_session):
    session = make_session(window=WINDOW)
    await chat(session, [RULE])
    await session.start("The last task.")
    await decide(session, "answered", "Oryx Air.")
    await work(session, 60)
    prompt, summary, *_ = session.texts
    assert prompt == "The last task." and prompt not in summary
    assert "do not do them again" in summary and f"[earlier prompt] {RULE}" in summary
    assert '[current task, answer to work({"question":"Which airline?"})] Oryx Air.' in summary
    assert RULE not in session.summary_requests[-1].messages[0].content


async def test_a_job_of_very_many_answers_takes_few_masks_a_round(make_session):
    session = await make_session(window=32_000).start()
    for n in range(200):
        await decide(session, "answered", prose(n, 30))
        before = len(session.log)
        await session.step("word " * 150)
        assert len(session.log) - before < 40
    assert session.events(Masked) and session.events(Summarised)


@pytest.mark.parametrize("verdict", ["answered", "denied"])
async def test_a_rewind_keeps_answers_and_reasons_whole(session, verdict):
    await decide(session, verdict, text := f"{prose(0, 60)} {RULE} {prose(1, 60)}")
    for _ in range(2):
        await session.step(lambda context: context.rewind(0, "Again."))
        session.crash()
        assert len(session.texts) == 2 and text in session.texts[1]


async def test_a_rewind_over_many_answers_quotes_the_latest_and_counts_the_rest(session):
    for n in range(60):
        await decide(session, "denied", prose(n, 200))
    await session.step(lambda context: context.rewind(0, "Again."))
    assert len(session.texts[1]) < 4_500 and "earlier ones, which did not fit" in session.texts[1]
    assert session.texts[1].endswith(prose(59, 200)[-100:])


async def test_the_released_events_keep_their_meaning_and_a_reader_of_them_finds_the_same_messages(make_session):
    session = make_session(window=WINDOW)
    await chat(session, [RULE, *map(prose, range(20))])
    await decide(session, "denied", "Too dear.")
    await work(session, 20)
    released = Fold()
    for event in session.events():
        released.apply(replace(event, quote_chars=0) if isinstance(event, Summarised) else event)
    assert released.messages == session.context.messages
    assert encode(session.events(Summarised)[-1]).startswith(b"summarised/1 ")
    released.apply(rewound := decode(b"rewound/1 " + json.dumps({"checkpoint": 0, "message": "Again."}).encode()))
    assert isinstance(rewound, Rewound) and released.messages[-1].content.endswith("Again.")


def test_a_fork_has_the_rules_from_before_it_and_no_others():
    model = ScriptedModel(lambda request: "word " * 400 if request.tools else "A trip.", context_window=WINDOW)
    with InMemoryClient([Agent("a", tool_groups=["planning"])], model=model) as client:

        def turns(session, *prompts):
            return [client.submit(prompt, agent="a", session=session).result(60) for prompt in prompts]

        turns("trip", "Hello.", RULE, *map(prose, range(10)))
        client.session("trip").fork(name="other")
        turns("trip", "Never take the bus.")
        turns("other", *map(prose, range(15)))
    summary = model.requests[-1].messages[0].content
    assert RULE in summary and "bus" not in summary
