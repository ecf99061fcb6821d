"""The questions that operators ask, through the clients: jobs by time, title and metadata; sessions; usage."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from airwing.client import ConfigError, InvalidInput
from airwing.client.blocking import THREAD, inner
from airwing.client.client import backend_of
from airwing.records import ModelError, ModelReply, Usage
from airwing.records.queries import check_moment, metadata_term
from airwing.testing import InMemoryClient, ScriptedModel, ToolCall
from airwing.workers import Agent, Hook
from support.released_store import ReleasedStore
from support.serving import serving, steps_in

DOLLAR = Usage(input_tokens=10, output_tokens=1, cost=1)


@pytest.fixture
def client():
    with InMemoryClient(model=ScriptedModel(lambda request: "Done.")) as client:
        yield client


def named(name, reply, **options):
    model = ScriptedModel(reply, **options)
    model.name = name
    return model


def with_released_store(client):
    stores = backend_of(inner(client)).stores
    stores.sessions = ReleasedStore(stores.sessions)


def pages(listing, **filters):
    found = [listing(**filters)]
    while found[-1].cursor:
        found.append(listing(**filters, cursor=found[-1].cursor))
    return [[item.id for item in page] for page in found if page]


@pytest.mark.parametrize("released", [False, True])
def test_filtered_jobs_come_in_full_pages_on_any_store(client, released):
    ids = [client.submit(f"Refund {n}" if n % 2 else "Hello", metadata={"n": n % 3}, delay=999).id for n in range(10)]
    if released:
        with_released_store(client)
    assert pages(client.jobs, text="REFUND", limit=2) == [[ids[9], ids[7]], [ids[5], ids[3]], [ids[1]]]
    assert pages(client.jobs, text="fund", metadata={"n": 0.0}, status="queued") == [[ids[9], ids[3]]]
    times = {job.id: job.created_at for job in client.jobs()}
    since, until = times[ids[3]], times[ids[8]]
    expected = [job_id for job_id, created in times.items() if since <= created < until]
    assert [job.id for job in client.jobs(since=since.isoformat(), until=until.replace(tzinfo=None))] == expected
    assert len(client.jobs(text="", metadata={}, since=date.min, until=datetime.max)) == 10


def test_a_store_without_the_abilities_says_so(client):
    with_released_store(client)
    for ask, protocol in ((client.sessions, "Lister"), (client.usage, "UsageKeeper")):
        with pytest.raises(ConfigError, match=f"ReleasedStore.*airwing.stores.{protocol}"):
            ask()


def test_a_time_without_a_zone_is_in_utc():
    east = datetime(2026, 3, 1, 2, tzinfo=timezone(timedelta(hours=2)))
    given = ["2026-03-01", "2026-03-01T00:00Z", "2026-03-01 02:00+02:00", date(2026, 3, 1), datetime(2026, 3, 1), east]
    assert {check_moment("since", value).isoformat() for value in given} == {"2026-03-01T00:00:00+00:00"}


def test_the_stored_form_of_a_metadata_field_stays():
    assert metadata_term("é", {"b": [1.0, 0.5, True], "a": None}) == '["\\u00e9",{"a":null,"b":[1,0.5,true]}]'


def test_bad_questions_are_refused_by_name(client):
    for ask, arguments, words in [
        (client.jobs, {"since": "yesterday"}, "since must be a date or a time"),
        (client.jobs, {"until": 1_700_000_000}, "until must be a date or a time"),
        (client.jobs, {"since": "0001-01-01T00:00+05:00"}, "since must be"),
        (client.jobs, {"since": "2026-03-02", "until": "2026-03-01"}, "is after until"),
        (client.jobs, {"text": 5}, "text must be a string"),
        (client.jobs, {"metadata": "a=1"}, "metadata must be a dict"),
        (client.jobs, {"metadata": {"a": float("nan")}}, "must be JSON"),
        (client.sessions, {"limit": 1_001}, "up to 1,000 sessions"),
        (client.sessions, {"cursor": "x"}, "not a cursor"),
        (client.usage, {"by": ["days"]}, "Did you mean 'day'"),
        (client.usage, {"by": None}, "by must be a list"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            ask(**arguments)


def test_sessions_come_in_pages_with_their_forks(client):
    for name in "abc":
        client.submit("Go.", session=name).result(30)
    client.session("a").fork(name="fork")
    client.submit("Again.", session="b").result(30)
    assert pages(client.sessions, limit=2) == [["b", "fork"], ["c", "a"]]
    assert client.sessions(limit=4).cursor is None


def test_spend_goes_to_the_model_that_answered_and_the_agent_that_asked(serve):
    class AsksTwice(Hook):
        async def around_model(self, ctx, request, proceed):
            await proceed(request)
            return await proceed(request)

    def lead(request):
        if steps_in(request):
            return ModelError("Down.", "transient")
        return ModelReply(calls=(ToolCall("delegate", {"task": "Check.", "agent": "checker"}),), usage=DOLLAR)

    unpriced = named("small", lambda request: ModelReply(content="Fine.", usage=Usage(input_tokens=7)))
    checker = Agent("checker", description="Checks.", model=unpriced, hooks=[AsksTwice()])
    spare = named("spare", lambda request: ModelReply(content="Done.", usage=DOLLAR))
    client = serve(Agent("lead", model=named("main", lead), fallback_model=spare, subagents=[checker]), checker)
    spent = (job := client.submit("Go.", agent="lead", mode="navigator")).result(30).usage
    client.session(job.id).delete()
    found = [(r.agent, r.model, r.calls, r.input_tokens, r.cost) for r in client.usage(["agent", "model"])]
    assert found == [("checker", "small", 2, 14, None), ("lead", "main", 1, 10, 1), ("lead", "spare", 1, 10, 1)]
    (total,) = client.usage(())
    assert (total.input_tokens, total.cost, total.known_cost, total.unpriced_tokens) == (
        spent.input_tokens,
        None,
        2,
        14,
    )


def test_a_reply_that_a_hook_discards_is_still_counted(serve):
    class Fails(Hook):
        async def around_model(self, ctx, request, proceed):
            await proceed(request)
            raise ValueError

    client = serve(Agent("a", model=ScriptedModel([ModelReply(content="Hi.", usage=DOLLAR)]), hooks=[Fails()]))
    assert list(client.submit("Go.", agent="a").events())[-1].reason == "hook_failed"
    assert [row.cost for row in client.usage("model")] == [1]


def test_each_day_that_the_period_touches_counts_whole(connection):
    for day in (1, 2, 3):
        number = (date(2026, 3, day) - date(1970, 1, 1)).days
        field = "agent=a\tmode=m\tmodel=x\tlater=dimension"
        THREAD.wait(connection.acall("HSET", connection.keys("usage", str(number)), field, "1 2 0 0 3 500000000 0"))
        THREAD.wait(connection.acall("ZADD", connection.keys("usage-days"), number, number))
    with serving([], connection) as client:

        def days(**period):
            return [row.day.day for row in client.usage(**period)]

        assert days(since="2026-03-02") == days(since="2026-03-02T23:59") == [2, 3]
        assert (days(until="2026-03-02"), days(until="2026-03-02T00:01")) == ([1], [1, 2])
        assert days(since="2026-03-02T01:00+02:00", until="2026-03-03") == [1, 2]
        assert days(since="2026-03-02T05:00", until="2026-03-02T05:00") == days(until=date.min) == []
        assert days(since=date.min, until=datetime.max.replace(tzinfo=UTC)) == [1, 2, 3]
        assert [(row.day, row.agent, row.cost) for row in client.usage("agent")] == [(None, "a", 1.5)]
