import itertools
import random
import re

import pytest

from airwing.context.tokens import text_tokens
from airwing.records import CallFinished, MessageAdded, ModelError, ModelReply, Opaque, Usage
from airwing.records.context_events import Masked, Summarised

WINDOWS = [4_000, 1_000_000]


def words(tokens, lead=""):
    return lead + "word " * tokens


def size(session, request=None):
    """The estimate, with no calibration."""
    return type(session)().engine.estimate(request or session.requests[-1]).input_tokens


def small(make_session, **options):
    return make_session(window=4_000, schema_tokens=1_300, **options)


async def test_a_long_navigator_job_saves_four_fifths_and_mostly_extends_its_last_request(make_session):
    session = await make_session(schema_tokens=2_000).start()
    for step in range(100):
        await session.step(words(2_000, f"fact {step}. "))
    sizes = [size(session, request) for request in session.requests]
    pairs = list(itertools.pairwise(request.messages for request in session.requests))
    assert max(sizes) <= 24_000
    assert sum(sizes) < 0.2 * sum(sizes[0] + step * (sizes[1] - sizes[0]) for step in range(100))
    assert sum(after[: len(before)] == before for before, after in pairs) >= 0.8 * len(pairs)
    assert all(after[-1].content == words(2_000, f"fact {step}. ") for step, (_, after) in enumerate(pairs))
    assert not session.summary_requests
    item = int(re.search(r"search_history\(item=(\d+)\)", session.texts[2])[1])
    assert session.context.history[item].content.startswith("fact 0.")
    assert all(mask.tokens_after < mask.tokens_before / 2 for mask in session.events(Masked))


async def test_the_log_grows_linearly(make_session):
    session = await make_session(window=4_000).start()
    stored = []
    for step in range(600):
        await session.step(words(300), lambda context: context.state.setdefault("todos", []).append("more"))
        if step % 200 == 199:
            stored.append(sum(map(len, session.log)))
    assert stored[2] - stored[1] < 1.05 * stored[0]


@pytest.mark.parametrize("window", WINDOWS)
async def test_a_huge_result_is_offloaded_and_a_page_of_it_is_not(make_session, window):
    session = await make_session(window=window, schema_tokens=1_300).start()
    whole = words(200_000, "start ") + "end"
    await session.step(whole)
    result, context = session.context.messages[-1], session.context
    path = context.path_of(result.call_id)
    assert f'read_file(path="{path}")' in result.content and "start" in result.content and result.content[-3:] == "end"
    assert session.reloaded().context.workspace.read(path) == whole
    for page in ("Some ordinary text, as in a manual. " * 9_000, "漢字" * 90_000, "9f86d081" * 90_000):
        page = page[: context.page_chars]
        assert context.fits(page) == page.startswith("Some")
        while not context.fits(page):
            page = page[: len(page) * 9 // 10]
        await session.step(page)
        assert (await session.request()).messages[-1].content == page


@pytest.mark.parametrize("tools", [(), ("read_file",), ("search_history",)])
async def test_stubs_and_previews_name_only_bound_tools(make_session, tools):
    session = await small(make_session, tools=tools).start(words(9_000))
    for step in range(30):
        await session.step(words(9_000 if step % 3 == 0 else 200))
    shown = "".join({message.content for request in session.requests for message in request.messages})
    assert "was cut" in shown
    assert {name for name in ("read_file", "search_history") if name in shown} == set(tools)
    assert ("outputs/" in shown) == ("read_file" in tools)


async def test_a_result_past_the_workspaces_limit_is_cut_and_does_not_fail_the_job(session, monkeypatch):
    monkeypatch.setattr("airwing.stores.queue.contents.MAX_FILE_BYTES", 1_000)
    (event,) = await session.engine.admit(CallFinished(call_id="c", name="work", content=words(90_000)))
    assert event.path is None and "was cut" in event.content and "read_file" not in event.content


@pytest.mark.parametrize("window", WINDOWS)
async def test_a_huge_prompt_or_message_is_offloaded(make_session, window):
    session = await make_session(window=window, schema_tokens=1_300).start(words(90_000) + "The question?")
    await session.admit(MessageAdded(content=words(90_000) + "A message."))
    await session.step(lambda context: context.add(words(90_000) + "A tool's."))
    request = await session.request()
    assert size(session) <= session.context.working_tokens
    for position, ending in [(0, "The question?"), (1, "A message."), (-1, "A tool's.")]:
        content = request.messages[position].content
        assert content.endswith(ending)
        assert session.context.workspace.read(re.search(r'path="(.*?)"', content)[1]) == words(90_000) + ending


async def test_results_that_overflow_only_together_are_cut_evenly_and_no_more_than_needed(session):
    await session.step("short", *(words(2_000, f"result {n} ") for n in range(127)))
    results = (await session.request()).messages[2:]
    assert 0.9 * 24_000 < size(session) <= 24_000
    assert results[0].content == "short"
    assert all(result.content.startswith(f"result {n} word") for n, result in enumerate(results[1:]))
    assert len(session.log[-1]) < 200


async def test_a_step_whose_stubs_alone_overflow_is_summarised_whole(make_session):
    session = await small(make_session).start()
    await session.step(*[words(200)] * 128)
    prompt, summary = (await session.request()).messages
    assert prompt.content == "The task." and "What happened so far." in summary.content
    assert size(session, session.summary_requests[0]) <= session.context.working_tokens


async def test_old_steps_are_summarised_before_an_unread_result_is_cut(make_session):
    session = await small(make_session).start(words(800))
    for step in range(40):
        await session.step(result := words(380, f"{step} "), content=words(30))
        assert (await session.request()).messages[-1].content == result
    assert session.events(Summarised)


@pytest.mark.parametrize(
    "reply",
    [
        {"content": words(9_000)},
        {"arguments": {"path": "a.txt", "text": words(9_000)}},
        {"arguments": {"rows": [[n] for n in range(9_000)]}},
        {"arguments": {f"key{n}": n for n in range(9_000)}},
    ],
    ids=["text", "long argument", "nested argument", "many arguments"],
)
async def test_a_huge_reply_is_cut_and_keeps_its_result_and_opaque_part(make_session, reply):
    session = await small(make_session).start()
    opaque = Opaque("anthropic", [{"signature": "abc"}])
    await session.step("the result", opaque=opaque, **reply)
    _, said, result = (await session.request()).messages
    assert size(session) <= session.context.working_tokens
    assert said.opaque is opaque and result.content == "the result"
    assert said.calls[0].arguments.get("path") == reply.get("arguments", {}).get("path")


async def test_an_opaque_part_is_counted_and_leaves_only_with_its_step(make_session):
    session = await small(make_session).start()
    await session.step("the result", opaque=Opaque("openai", "A" * 40_000))
    assert session.context.tokens > 10_000
    assert [message.role for message in (await session.request()).messages] == ["user", "user"]


async def test_a_session_of_many_jobs_keeps_the_current_prompt_and_the_users_additions(make_session):
    session = small(make_session)
    for job in range(30):
        await session.start(words(100, f"Task {job}. "))
        await session.reply(content=words(150))
        assert session.requests[-1].messages[-1].content == words(100, f"Task {job}. ")
    await session.start("The last task.")
    session.commit(MessageAdded(content="Use euros."))
    for _ in range(40):
        await session.step(words(100))
    assert session.texts[:2] == ["The last task.", "Use euros."]
    assert max(size(session, request) for request in session.requests) <= session.context.working_tokens


@pytest.mark.parametrize(
    ("summary", "fallback"),
    [
        (ModelError("down"), "failed"),
        (ModelReply(content="No.", stop="refusal"), "failed"),
        (ModelReply(content=" ", usage=Usage(input_tokens=9)), "empty"),
        (ModelReply(content=words(5_000)), "too_long"),
        (ModelReply(content="It bega", stop="length"), "too_long"),
    ],
)
async def test_a_bad_summary_gives_way_to_excerpts(make_session, summary, fallback):
    session = await small(make_session).start()
    session.summary = summary
    for step in range(40):
        await session.step(words(200, f"fact {step}. "))
    event = session.events(Summarised)[0]
    assert event.fallback == fallback and "result of work: fact" in event.content
    assert event.usage == (getattr(summary, "usage", None) or Usage())
    assert event.tokens_after < event.tokens_before


async def test_the_summariser_reads_masked_results_and_the_summary_before(make_session):
    session = await small(make_session).start()
    for step in range(60):
        await session.step(words(200, f"fact {step}. "))
    first, second = (request.messages[0].content for request in session.summary_requests[:2])
    assert "fact 0." in first and "What happened so far." in second
    assert session.events(Summarised)[0].usage == Usage(input_tokens=70, output_tokens=7)


async def test_an_error_that_is_not_the_models_passes_through_a_summary(make_session):
    session = await small(make_session).start()
    session.summary = RuntimeError("the lease is lost")
    await session.step(*[words(200)] * 128)
    with pytest.raises(RuntimeError):
        await session.request()


async def test_instructions_that_cannot_fit_fail_by_name(make_session):
    session = await make_session(window=4_000).start(instructions=words(5_000))
    with pytest.raises(ModelError, match=r"instructions and tools take about 5,0\d\d") as caught:
        await session.request()
    assert caught.value.kind == "overflow"


@pytest.mark.parametrize("tokens", [23_900, 60_000])
async def test_instructions_that_use_up_the_working_limit_leave_messages_a_quarter_of_it(make_session, tokens):
    session = await make_session().start(prompt := words(2_000), instructions=words(tokens))
    for _ in range(12):
        await session.step(result := words(1_000))
        messages = (await session.request()).messages
        assert (messages[0].content, messages[-1].content) == (prompt, result)
        assert size(session) <= session.context.working_tokens < tokens + 6_100


@pytest.mark.parametrize("factor", [0.6, 2.5])
async def test_the_providers_counts_calibrate_the_estimate(make_session, factor):
    session = await make_session(window=16_000).start()
    session.count = lambda request: int(size(session, request) * factor)
    for _ in range(60):
        await session.step(words(400))
    counts = [session.count(request) for request in session.requests]
    assert 0.9 * session.context.working_tokens < max(counts) <= session.context.working_tokens
    await session.reply()
    assert session.context.tokens == session.reloaded().context.tokens == session.count(session.requests[-1])


@pytest.mark.parametrize("constant", [0, 1, 1_500, 3_900, 10**9])
async def test_a_provider_that_reports_a_constant_changes_nothing(make_session, constant):
    plain, fooled = await small(make_session).start(), await small(make_session).start()
    fooled.count = lambda _: constant
    for session in (plain, fooled):
        for _ in range(30):
            await session.step(words(200))
    assert [r.messages for r in fooled.requests] == [r.messages for r in plain.requests]


@pytest.mark.parametrize("stated", [None, 0, 8_000, 20_000, 128_000, 10**7])
async def test_after_an_overflow_the_request_shrinks_for_any_worker(session, stated):
    for _ in range(8):
        await session.step(words(2_000))
    for _ in range(3):
        refused = await session.request()
        session.commit(*session.engine.overflowed(stated))
        session.crash()
        request = await session.request()
        assert size(session) < 0.7 * size(session, refused)
        assert request.reply_tokens <= refused.reply_tokens and request.messages[0].content == "The task."


async def test_a_stated_window_outlasts_the_job_but_not_the_model(make_session):
    session = await make_session().start(words(9_000), model="a")
    session.commit(*session.engine.overflowed(4_000))
    request = await session.request()
    assert size(session) + request.reply_tokens <= 4_000
    assert "search_history(item=0)" in request.messages[0].content
    await session.start(model="a")
    assert session.context.window_tokens == 4_000
    await session.start(words(9_000), model="b")
    assert (session.context.window_tokens, session.texts[-1]) == (128_000, words(9_000))


async def test_an_overflow_that_nothing_can_mend_fails_this_job_only(session):
    session.commit(*session.engine.overflowed(None))
    with pytest.raises(ModelError, match="cannot be made to fit"):
        await session.request()
    await session.start("Next.")
    assert len((await session.request()).messages) == 2


async def test_the_agents_own_reply_cap_is_kept_free(make_session):
    session = await make_session("pilot", window=16_000).start()
    session.engine.offer(session.tools, reply_tokens=6_000)
    for _ in range(20):
        await session.step(words(1_000))
        assert session.requests[-1].reply_tokens == 6_000 and size(session) <= 10_000


def test_dense_text_is_not_estimated_as_prose():
    data = random.Random(1).randbytes(2_000)
    assert 3.5 < len(prose := "The order was refunded to the card that paid for it. " * 50) / text_tokens(prose) < 5
    for dense in (data.hex(), "".join(map(str, data)), "退款将在五个工作日内到账" * 99, "🙂" * 99):
        assert text_tokens(dense) >= 0.85 * len(dense)
