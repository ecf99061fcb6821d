import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwing.context.log.changes import MAX_STATE_BYTES
from airwing.context.log.state import diff, patch
from airwing.records import ToolError
from airwing.records.context_events import StateChanged
from airwing.records.log import decode, encode

keys = st.sampled_from(["a", "b", "0"])
leaves = st.sampled_from([None, True, False, 0, 1, 1.0, 2**70, "", "x", "x" * 70, "x" * 40 + "é" + "x" * 40])
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner), max_leaves=8)
states = st.dictionaries(keys, values) | st.fixed_dictionaries({"a": st.lists(st.sampled_from([0, 1, True]))})


@given(states, states)
def test_stored_edits_turn_any_state_into_any_other(old, new):
    state = copy.deepcopy(old)
    patch(state, decode(encode(StateChanged(edits=tuple(diff(old, new))))).edits)
    assert json.dumps(state, sort_keys=True) == json.dumps(new, sort_keys=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state["todos"].append({"item": "new", "done": False}),
        lambda state: state["todos"][250].update(done=True),
        lambda state: state["todos"].pop(100),
        lambda state: state["todos"].insert(0, "first"),
        lambda state: state.update(todos=[*state["todos"][1:], "last"]),
        lambda state: state.update(diary=state["diary"] + "one more line"),
    ],
)
async def test_a_small_change_to_a_large_state_is_stored_small(session, change):
    session.context.state = {"todos": [{"item": f"todo {n}", "done": False} for n in range(500)], "diary": "x" * 9_000}
    await session.step("set")
    await session.step(lambda context: change(context.state))
    await session.step(lambda context: len(context.state))
    _, small = session.events(StateChanged)
    assert len(encode(small)) < 200
    assert session.reloaded().context.state == session.context.state


@pytest.mark.parametrize("bad", [{1, 2}, float("nan"), "x" * MAX_STATE_BYTES, "circular"], ids=range(4))
async def test_state_that_cannot_be_stored_undoes_the_calls_changes(session, bad):
    context = session.context
    await session.step(lambda _: context.state.update(good=1))
    context.state.update(good=2, bad=context.state if bad == "circular" else bad)
    context.add("Dropped.")
    context.workspace.write("dropped.txt", "text")
    with pytest.raises(ToolError, match="state"):
        session.engine.take_changes()
    assert (context.state, context.workspace.files(), session.engine.take_changes()) == ({"good": 1}, [], [])


async def test_state_reads_the_same_with_and_without_a_crash(session):
    await session.step(lambda context: context.state.update(counts={1: (2, 3)}))
    assert session.context.state == session.reloaded().context.state == {"counts": {"1": [2, 3]}}


async def test_changes_may_be_taken_again_before_the_first_are_applied(session):
    await session.reply(2)
    events = []
    for number in (1, 2):
        session.context.state.setdefault("list", []).append(number)
        session.context.workspace.write("a.txt", "same")
        assert session.context.checkpoint() == number
        events += session.engine.take_changes()
    session.commit(*events)
    for context in (session.context, session.reloaded().context):
        assert (context.state, context.workspace.files()[0].version, context.checkpoint()) == ({"list": [1, 2]}, 2, 3)
