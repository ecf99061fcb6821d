"""An engine that starts from a snapshot, taken after any event, behaves as one that has read the whole log."""

from dataclasses import fields, replace
from hashlib import sha256

import pytest
from pydantic import TypeAdapter

from airwing.config.modes import PRESETS
from airwing.context.context import passages_of
from airwing.context.deferred import DeferredTools
from airwing.context.engine import Engine, SavedEngine
from airwing.context.log import saved_fold
from airwing.context.log.earlier_files import is_offloaded
from airwing.context.log.fold import Fold
from airwing.context.log.past import Past
from airwing.context.log.view import ViewEntry
from airwing.context.workspace.workspace import files_of
from airwing.records import Citation, ModelError, ModelReply, ModelRequest, ToolSpec, UserMessage
from airwing.records.codec import dump, load
from airwing.records.log import LOGGED
from airwing.stores.memory.blobs import InMemoryBlobStore
from airwing.workers.loop.citations import citations_in
from airwing.workers.loop.state import JobState
from airwing.workers.process.snapshots import SNAPSHOT_VERSION, Snapshot
from support.random_logs import DEFERRED, PATHS, WORDS, RandomLog

SEEDS, LENGTH = range(10), 90


def new_engine(deferred=DEFERRED, window=6_000, words=90):
    engine = Engine("job", PRESETS["navigator"], blobs=InMemoryBlobStore(), scope="scope", window_tokens=window)
    engine.offer(listed := [ToolSpec(name, "", {}) for name in ("read_file", "search_history")])
    if deferred:
        engine.defer(DeferredTools([ToolSpec(name, "word " * words, {}) for name in deferred], listed, "call_tool"))
    return engine


def reloaded(events, engine=None):
    engine = engine or new_engine()
    for event in events:
        engine.apply(event)
    return engine


def restored(data, events):
    saved, engine = load(SavedEngine, data), new_engine()
    past = Past(lambda: events[: saved.fold.position])
    assert engine.restore(saved, past)
    return engine, past


def step_needs(engine):
    """What every step reads. None of it may load the log."""
    context, passages, files = engine.context, passages_of(engine.context), files_of(engine.context.workspace)
    request = engine.request({})
    return (
        dump(request, {"messages"}),
        [dump(message) for message in request.messages],
        [files.find(image.path, image.version) for message in request.messages for image in message.attachments],
        (context.tokens, context.working_tokens, context.window_tokens, context.page_chars, dump(context.state)),
        (engine.named_files(), files._count, files._bytes, engine.last_job, bool(passages), passages.last),
        engine.edit_to(ModelRequest(instructions="Other.", messages=(UserMessage("Hi."), *engine._fold.sent.messages))),
        (list(engine._fold.checkpoints), engine._fold.last_checkpoint, engine._fold.seen, engine._fold.prompt),
    )


async def the_rest(engine):
    """What tools, a summary and citations read. It numbers passages, so it comes last."""
    context, passages, files = engine.context, passages_of(engine.context), files_of(engine.context.workspace)
    asked = []

    async def summarise(request):
        asked.append(request)
        return ModelReply(content="So far.")

    try:
        edits = await engine.fit_fallback(2_500, summarise)
    except ModelError as error:
        edits = str(error)
    found = [Citation(number=0, collection=None, key="k", line=line, text=text) for line in (0, 1) for text in WORDS]
    return (
        (edits, asked),
        [dump(item) for item in context.history],
        [context.path_of(f"c{number}") for number in range(40)],
        list(files.latest().items()),
        [files.find(file.path, n + 1) for file in context.workspace.files() for n in range(file.version)],
        [files.has(path) and files.version_of(files.find(path, None)) for path in PATHS],
        [files.add(replace(written, size=1)).version for _, written in files.latest().values()],
        [await engine.has_started(f"job{number}") for number in range(9)],
        (citations_in("[1-20] see [2]", passages), passages.show(found)),
    )


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_snapshot_after_any_event_gives_the_same_context(seed):
    events, whole, needs, snapshots = RandomLog(seed, LENGTH).events, new_engine(), [], {}
    for position, event in enumerate(events, 1):
        whole.apply(event)
        needs.append(step_needs(whole))
        if saved := await whole.save():
            snapshots[position] = dump(saved)
    rest = await the_rest(whole)

    assert len(snapshots) > LENGTH / 2
    for position, data in snapshots.items():
        engine, past = restored(data, events)
        assert step_needs(engine) == needs[position - 1] and not past.is_loaded, position
        soon = min(position + 6, len(events))
        assert step_needs(reloaded(events[position:soon], engine)) == needs[soon - 1], position
        assert step_needs(reloaded(events[soon:], engine)) == needs[-1], position
        assert not past.is_loaded or any(event.type == "rewound" for event in events[position:])
        if (position + seed) % 5 == 0:
            assert await the_rest(engine) == rest, position


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_snapshot_of_a_snapshot_gives_the_same_context_and_job(seed):
    events, whole, engine = RandomLog(100 + seed, LENGTH).events, new_engine(), new_engine()
    whole_state, state = JobState(), JobState()
    for event in events:
        for each in (whole, engine, whole_state, state):
            each.apply(event)
        if saved := await engine.save():
            engine, _ = restored(dump(saved), events)
        state = load(JobState, dump(state))
        assert step_needs(engine) == step_needs(whole) and state == whole_state, event.id
    assert await the_rest(engine) == await the_rest(whole)


def test_the_random_logs_have_every_kind_of_event_that_is_folded():
    before_any_snapshot = ("history_imported", "history_checked")
    seen = {type(event) for seed in SEEDS for event in RandomLog(seed, LENGTH).events}
    assert {kind.type for kind in set(LOGGED) - seen} == {
        "job_resumed",
        "job_paused",
        "replay_opened",
        *before_any_snapshot,
    }


@pytest.mark.parametrize("change", [{"deferred": DEFERRED[1:]}, {"window": 9_000}, {"words": 5}])
async def test_a_snapshot_for_other_deferred_tools_is_refused(change):
    events = RandomLog(0, 40).events
    saved, engine = await reloaded(events).save(), new_engine(**change)
    assert not engine.restore(saved, Past(list))
    assert step_needs(reloaded(events, engine)) == step_needs(reloaded(events, new_engine(**change)))


async def test_a_snapshot_does_not_grow_with_what_is_masked_or_offloaded(session):
    await session.step("word " * 4_000)
    for number in range(30):
        await session.step(f"{number} " + "word " * 4_000, "1" * 6_000)
    data = dump(await session.reloaded().save())
    assert len(data) < 2 * sum(map(len, session.texts)) + 20_000 < sum(len(m.content) for m in session.context.history)
    assert b'"blob"' not in data


def test_a_snapshot_covers_every_field_that_a_replay_fills():
    """If this fails for a new field: save and restore it, make `RandomLog` fill it, and then list it here."""
    engine = new_engine()
    fold = engine._fold
    by_hand = {"earlier", "earlier_files", "files", "passages", "said", "sent", "view", "counts", "_marks", "_paths"}
    by_hand.add("is_unchecked")  # false in every snapshot
    assert set(vars(Fold())) == {*saved_fold._AS_THEY_ARE, *saved_fold._BY_LENGTH, *by_hand}
    for part, names in [
        (fold.passages, "_lock _last _fingerprints _numbers _with_markers _shown _earlier _staged"),
        (fold.said, "items decisions _ranked _ranks _alike"),
        (fold.sent, "instructions messages"),
        (fold.view, "entries _counted _messages"),
        (engine._deferred, "_specs _proxy _callable _most _recent"),
        (state := JobState(), " ".join(field.name for field in fields(state))),
        (state.repeats, " ".join(field.name for field in fields(state.repeats))),
    ]:
        assert set(vars(part)) == set(names.split()), type(part)
    assert " ".join(ViewEntry.__slots__) == "index kind whole shown path quote_chars image_stubs _tokens"


def test_the_snapshots_version_changes_with_its_fields():
    """If this fails, raise SNAPSHOT_VERSION, and put both new values here."""
    schemas = TypeAdapter(Snapshot).json_schema()["$defs"]
    names = sorted((name, *schema.get("properties", ())) for name, schema in schemas.items())
    assert (SNAPSHOT_VERSION, sha256(repr(names).encode()).hexdigest()[:8]) == (2, "1954b84b")


def test_the_offloaded_results_of_sub_agents_and_replays_are_told_from_named_files():
    assert all(is_offloaded(f"outputs/t-{level}00003000{mark}.txt") for level in "cde" for mark in ("", "-new"))
    assert not any(map(is_offloaded, ["outputs/final-deed.txt", "outputs/plan-d2.txt", "inputs/data.csv"]))
