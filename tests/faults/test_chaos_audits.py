"""Each of the chaos driver's audits of tenants, webhooks, schedules, files and streams fails on a planted fault."""

import asyncio
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from airwing.records import (
    CallFinished,
    JobStarted,
    ModelReplied,
    NotFound,
    ReplyRestarted,
    TenantInfo,
    TextDelta,
    ToolCall,
)
from support.hooked import bytes_for
from support.job_record import Effects, JobRecord
from support.webhooks import Arrival, check_job
from support.witness import recital, tag_of

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from chaos.files import has_file
    from chaos.run import check_feed
    from chaos.schedules import check_ticks, minutes
    from chaos.streams import Transcript
    from chaos.tenants import check_account, check_isolation, peaks
    from chaos.waiting import settled


def acmes_job(tenant="acme", read="The hours of ~acme~ are 9 to 5.", shown="acme", ran_for="acme"):
    calls = (ToolCall("get_knowledge", {"key": "hours"}, id="a"), ToolCall("whose", {"label": "x"}, id="b"))
    events = [
        JobStarted(prompt="~acme~j1"),
        ModelReplied(calls=calls),
        CallFinished(call_id="a", name="get_knowledge", content=read),
    ]
    info = SimpleNamespace(id="job", tenant=tenant, status="succeeded", metadata={})
    return JobRecord(info, events, Effects([f"shown {tag_of('~acme~j1')} {shown}", f"whose x {ran_for}"]))


@pytest.mark.parametrize(
    ("planted", "faults"),
    [
        ({}, []),
        ({"tenant": None}, ["job of the wrong tenant"]),
        ({"read": "Those of ~acme~ and ~globex~."}, ["another tenant's data in a log"]),
        ({"read": "No such document."}, ["tenant's own data not found"]),
        ({"shown": "acme operator"}, ["another tenant's data sent to the model"]),
        ({"ran_for": "None"}, ["tool ran for the wrong tenant"]),
    ],
)
def test_data_that_crosses_tenants_is_found(planted, faults):
    assert list(check_isolation(acmes_job(**planted), "acme", False, Counter())) == faults


def test_a_tenants_wrong_counts_spending_and_cap_are_found():
    def faults(usage=0.5, peak=6, **fields):
        return list(check_account(replace(info, **fields), usage, Counter({(now.year, now.month): 0.5}), peak))

    info = TenantInfo(name="globex", cost=0.5, period_ends_at=(now := datetime.now(UTC)))
    assert faults() == []
    assert faults(waiting=1) == faults(running=-1) == ["tenant's counts not back at 0"]
    assert faults(cost=0.51) == faults(usage=0.49) == ["tenant's spending is not its jobs'"]
    assert faults(peak=7) == ["tenant over its max_running"]
    changes = [(1, "a", "running"), (2, "b", "running"), (3, "a", "running"), (1, "a", "queued"), (4, "a", "running")]
    assert peaks(changes) == {"a": 2, "b": 1}


def test_a_webhook_that_is_missing_misplaced_or_altered_is_found():
    def faults(*arrivals):
        return [kind for kind, _ in check_job(arrivals, ["queued", "running"])]

    first, second = Arrival("1", "job", "queued", "x", True, True), Arrival("2", "job", "running", "y", True, True)
    assert faults(first._replace(accepted=False), first, first, second) == []
    assert faults(first, second._replace(accepted=False)) == ["missing"]
    assert faults(second, first) == ["out of order"]
    assert faults(first, second, first) == ["sent again after a later change"]
    assert faults(first, first._replace(id="3"), second) == ["one change too many"]
    assert faults(first, first._replace(body="z"), second) == ["two bodies under one id"]
    assert faults(first._replace(verified=False, accepted=False), first, second) == ["bad signature"]


def test_a_change_that_the_feed_lacks_is_found():
    statuses = ["queued", "running", "succeeded"]
    assert not list(check_feed(acmes_job(), statuses))
    assert all(list(check_feed(acmes_job(), statuses[:n] + statuses[n + 1 :])) for n in range(3))


def test_a_tick_with_two_jobs_or_none_is_found():
    def faults(*ticks, **counts):
        info = SimpleNamespace(**{"jobs": len(ticks), "skipped": 0, "missed": 0} | counts)
        return [kind for kind, _ in check_ticks(ticks, minutes(61, 185), minutes(59, 186), info)]

    assert faults(120, 180) == faults(60, 120, 180) == []
    assert faults(120, 120, 180) == ["tick twice"]
    assert faults(120) == ["tick without a job"]
    assert faults(120, 180, 240) == ["job without a tick"]
    assert faults(120, 180, jobs=3) == faults(120, 180, skipped=1) == ["schedule's counts are wrong"]


def test_a_file_that_is_cut_short_or_gone_is_found():
    async def read_bytes(path):
        if path == "gone":
            raise NotFound(path)
        return bytes_for("label")[: -1 if path == "cut" else None]

    session = SimpleNamespace(read_bytes=read_bytes)
    found = [asyncio.run(has_file(session, path, "label")) for path in ("whole", "cut", "gone")]
    assert found == [True, False, False]


def test_deltas_that_are_lost_or_garbled_are_found():
    def faults(*events):
        transcript = Transcript(Counter())
        for event in events:
            transcript.add(event)
        return transcript.faults

    deltas = [TextDelta(text=piece) for piece in recital("abc")]
    reply, garbled = ModelReplied(id="1", content="".join(recital("abc"))), [deltas[0], deltas[2]]
    assert faults(*deltas[:3], ReplyRestarted(), *deltas, reply) == set()
    assert faults(*deltas[:-1], reply) == {"deltas do not add up"}
    assert faults(*garbled, ReplyRestarted(), *deltas, reply) == {"streamed text is not the model's"}
    assert faults(*deltas, replace(reply, id="2")) == {"follower missed or repeated an event"}


def test_a_backlog_is_awaited_while_it_falls_and_reported_once_it_does_not():
    rows = iter([2, 1, 0])
    assert settled(lambda: {"rows": next(rows)}, patience=0.01) == {}
    assert settled(lambda: {"rows": 1, "keys": 0}, patience=0.01) == {"rows": 1}
