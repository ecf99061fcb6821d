"""Stored events are upgraded as they are read."""

import importlib.util
import json

import pytest

from airwing.records import CallFinished, JobPaused, JobStarted, MessageAdded, UnknownEvent, log, upgrades

# As 0.1 wrote them.
INTERRUPTED = (
    "This call was interrupted, so its outcome is unknown: it may or may not have taken effect. "
    "Check before you call it again."
)
PREVIEW = (
    "[This was cut to its start and end. The whole has 90,000 characters. "
    'Read it with read_file(path="inputs/prompt-0a1b2c3d.txt").]\nStart\n[...]\nend.'
)


def stored(tag, **fields):
    return f"{tag} {json.dumps(fields)}".encode()


@pytest.mark.parametrize("kind", log.LOGGED, ids=lambda kind: kind.type)
def test_every_older_version_has_an_upgrade(kind):
    assert {version for name, version in upgrades.UPGRADES if name == kind.type} == set(range(1, kind.version))


def test_raising_a_version_leaves_stored_events_readable(monkeypatch):
    monkeypatch.setattr(JobPaused, "version", 3)
    monkeypatch.setitem(upgrades.UPGRADES, ("job_paused", 1), lambda fields: {"cause": fields["why"]})
    monkeypatch.setitem(upgrades.UPGRADES, ("job_paused", 2), lambda fields: {"reason": fields["cause"]})
    later = importlib.util.module_from_spec(log.__spec__)
    log.__spec__.loader.exec_module(later)

    paused = JobPaused(reason="child")
    assert later.decode(stored("job_paused/1", why="child")) == paused
    assert later.decode(stored("job_paused/2", cause="child")) == paused
    assert later.encode(paused) == b'job_paused/3 {"reason":"child"}' and later.decode(later.encode(paused)) == paused
    assert later.decode(stored("job_paused/4", x=1)) == UnknownEvent(tag="job_paused/4", data={"x": 1})


@pytest.mark.parametrize(
    ("content", "outcome", "interrupted"),
    [(INTERRUPTED, "unknown", True), (INTERRUPTED, "ok", False), ("The tool timed out.", "unknown", False)],
)
def test_a_crash_in_a_released_log_is_still_known(content, outcome, interrupted):
    event = log.decode(stored("call_finished/1", call_id="c", name="pay", content=content, outcome=outcome))
    assert isinstance(event, CallFinished) and event.interrupted is interrupted


def test_an_offloaded_text_in_a_released_log_is_still_found():
    path = "inputs/prompt-0a1b2c3d.txt"
    assert log.decode(stored("job_started/1", prompt=PREVIEW)) == JobStarted(prompt=PREVIEW, path=path)
    assert log.decode(stored("message_added/1", content=PREVIEW)) == MessageAdded(content=PREVIEW, path=path)
    assert log.decode(stored("message_added/1", content=f"It said: {PREVIEW}")).path is None
