"""A job's knowledge filter is a boundary: what is outside it has no effect on anything that the job sees."""

import re

import pytest
from celery import Celery

from airwing.client import ConfigError, Conflict, InvalidInput, JobFailed, Limits, SessionBusy, agent_task
from airwing.records.transitions import JobInput, Submission
from airwing.stores import KnowledgeStore
from airwing.stores.bundle import MemoryStores
from airwing.stores.queue.broker import LocalBroker
from airwing.stores.queue.fingerprint import fingerprint
from airwing.stores.queue.job_queue import JobQueue
from airwing.stores.redis.sessions import RedisSessionStore
from airwing.testing.session_rig import Rig, ids
from airwing.tools import ContextAwareTool
from airwing.workers import Agent
from support.agents import FollowsScript, call, guarded, script
from support.embedders import TOY, toy  # noqa: F401
from support.released_store import ReleasedStore
from support.serving import pending, serving

WHERE = {"acl": ["all", "staff"], "year": 2024}
OPEN = {"acl": "all", "year": 2024}
# They fit the word "pay" so differently that the average length, which hidden documents do change, cannot reorder them.
VISIBLE = {
    "a": [
        ("pay.md", "We pay, pay and pay.", None, OPEN),
        ("leave.md", "Leave is long. " * 55 + "\nPay goes on.", None, OPEN),
    ],
    "b": [("travel.md", "We pay for trains.", None, {"acl": ["staff", "x"], "year": 2024.0})],
}
HIDDEN = {
    "a": [
        ("pay-board.md", "The pay of the board is SECRET.\n" * 60, None, {"acl": "board", "year": 2024}),
        ("travel.md", "SECRET jets that we pay for.", None, {"acl": "all", "year": "2024"}),
    ],
    "b": [("pay.md", "SECRET pay without any metadata."), ("a::leave.md", "SECRET pay.", None, {"acl": "all"})],
    "c": [("pay-scale.md", "SECRET pay.", "Pay", {"acl": [], "year": 2024})],
}
GREP = call("grep_knowledge", query="pay")


class Inspect(ContextAwareTool):
    name = "inspect"

    def execute(self) -> list:
        """Everything that an application's tool can ask of the job's collections."""
        return [
            [
                *(store.keys(), store.keys({"acl": "board"}), store.restricted({}).keys(), store.is_empty()),
                *(store.get("pay-board.md"), store.metadata("pay-board.md"), store.grep("pay").total),
                [hit.key for hit in store.search("board pay", 50, where={"acl": ["all", "board"]})],
            ]
            for store in self.context.knowledge
        ]


PROBES = [
    *(call("search_knowledge", query=query, top_k=50) for query in ("pay", "SECRET board", "pay-board.md")),
    call("search_knowledge", query="pay", top_k=1, offset=2),
    call("search_knowledge", query="pay", offset=3),
    *(call("grep_knowledge", query=query) for query in ("pay", "SECRET", "a")),
    call("grep_knowledge", query="pay", offset=10),
    call("grep_knowledge", query="pay", key="pay-board.md"),
    call("grep_knowledge", query="pay", key="a::travel.md", line=1),
    *(call("get_knowledge", key=key) for key in ("pay-board.md", "pay-boar.md", "board", "b::pay.md", "pay.md")),
    *(call("get_knowledge", key=key) for key in ("travel.md", "a::leave.md", "pay-", "c::pay-scale.md")),
    call("inspect"),
]
ACTOR = Agent("assistant", model=FollowsScript(), tools=[Inspect(), guarded])


def results(client, job):
    job.result(60)
    jobs = [job, *(client.job(child.id) for child in client.jobs(parent=job.id))]
    texts = [event.content for each in jobs for event in each.events() if event.type == "call_finished"]
    return [re.sub(r"score [\d.]+", "score", text) for text in texts]


@pytest.fixture
def client(serve):
    client = serve(ACTOR)
    client.knowledge().add_many([("de", "pay de", None, {"locale": "de"}), ("en", "pay en", None, {"locale": "en"})])
    return client


def sees(job):
    return re.findall(r"^(\w+) \(line", job.result(60).output, re.M)


@pytest.mark.usefixtures("toy")
@pytest.mark.parametrize(("knowledge", "model"), [(["a", "b", "c"], ""), (["a", "b", "c"], TOY), (["c"], TOY)])
def test_every_result_is_the_same_with_and_without_the_hidden_documents(serve, knowledge, model, monkeypatch):
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", model)
    client = serve(ACTOR)
    prompt = script(PROBES, call("delegate", task=script(PROBES, "Done.")), "Done.")

    def probe(documents):
        for name, each in documents.items():
            client.knowledge(name).add_many(each)
        return results(client, client.submit(prompt, mode="navigator", knowledge=knowledge, knowledge_filter=WHERE))

    without = probe(VISIBLE)
    assert probe(HIDDEN) == without and len(without) == 2 * len(PROBES) + 1
    assert "SECRET" not in str(without)
    assert ("nothing to search" if knowledge == ["c"] else "We pay for trains.") in without[0]
    assert "SECRET" in str(results(client, client.submit(prompt, mode="navigator", knowledge=knowledge)))


def test_agent_run_filters_the_stores_that_it_is_given():
    (store := KnowledgeStore("a")).add_many(VISIBLE["a"] + HIDDEN["a"])
    output = ACTOR.run(script(GREP), knowledge=[store, store], knowledge_filter=WHERE).output
    assert re.findall(r"^(\S+) \(line", output, re.M) == ["leave.md", "pay.md"]
    assert "SECRET" in ACTOR.run(script(GREP), knowledge=store).output


def test_a_celery_task_passes_the_filter_on(client):
    task = agent_task(Celery(set_as_current=False), client=client)
    assert task(script(GREP), knowledge_filter={"locale": "en"}).startswith("en (line 1): pay en\n\n")


def test_follow_ups_forks_and_retries_inherit_the_filter(client):
    first = client.submit(script(GREP), session="s", knowledge_filter={"locale": "de"})
    assert sees(first) == ["de"] and first.info().knowledge_filter == {"locale": ["de"]}
    assert sees(client.submit(script(GREP), session="s", knowledge="default", mode="navigator")) == ["de"]
    for at in (None, "0"):
        assert sees(client.submit(script(GREP), session=client.session("s").fork(at).id)) == ["de"]
    stopped = client.submit(script(GREP, GREP), session="s", limits=Limits(max_steps=1))
    with pytest.raises(JobFailed):
        stopped.result(60)
    assert sees(stopped.retry(Limits(max_steps=9))) == ["de"]


def test_a_later_job_replaces_the_filter_or_lifts_it(client):
    filters = [None, {"locale": "en"}, {"locale": "de"}, None, {"locale": []}, {}, None]
    seen = [sees(client.submit(script(GREP), session="s", knowledge_filter=where)) for where in filters]
    assert seen == [["de", "en"], ["en"], ["de"], ["de"], [], ["de", "en"], ["de", "en"]]


def test_the_filter_changes_only_between_jobs_and_no_retry_crosses_a_change(client):
    waiting = client.submit(script(call("guarded", label="x"), GREP), session="s", knowledge_filter={"locale": "de"})
    pending(waiting)
    with pytest.raises(SessionBusy, match="knowledge_filter cannot change yet"):
        client.submit(script(GREP), session="s", knowledge_filter={})
    assert sees(client.submit(script(GREP), session="s", knowledge_filter={}, if_busy="interrupt")) == ["de", "en"]
    with pytest.raises(Conflict, match=r"knowledge_filter.*has changed"):
        waiting.retry()


def test_a_delayed_job_and_its_child_obey_its_own_filter_and_one_that_came_during_the_delay(connection, redis_server):
    de, en = {"locale": "de"}, {"locale": "en"}
    cases = [(None, de, ["de"]), ({}, de, ["de"]), (en, {}, ["en"]), (en, de, []), (en, {"year": 1}, [])]
    prompt, delayed = script(GREP, call("delegate", task=script(GREP))), []
    with serving([ACTOR], connection) as client:
        client.knowledge().add_many([("de", "pay", None, de | {"year": 1}), ("en", "pay", None, en)])
        for own, later, _ in cases:
            (first := client.submit(script("Done."), knowledge_filter={"locale": ["de", "en"]})).result(60)
            delayed.append(client.submit(prompt, session=first.id, mode="navigator", knowledge_filter=own, delay=3_600))
            client.submit(script("Done."), session=first.id, knowledge_filter=later).result(60)
        redis_server.redis.zadd(connection.keys("timers"), {job.id: 0 for job in delayed})
        seen = [[re.findall(r"^(\w+) \(line", text, re.M) for text in results(client, job)] for job in delayed]
    assert seen == [[keys] * 3 for _, _, keys in cases]


def test_an_idempotency_key_covers_the_filter_in_any_spelling(client):
    def submit(where):
        return client.submit(script("Done."), idempotency_key="k", knowledge_filter=where).id

    assert submit({"a": [2, 1], "b": "x"}) == submit({"b": ["x"], "a": (1.0, 2)})
    for other in (None, {}, {"a": [2, True], "b": "x"}):
        with pytest.raises(Conflict):
            submit(other)


def test_a_job_without_a_filter_has_the_fingerprint_that_version_0_1_gave_it():
    assert (
        fingerprint(Submission(id="a", session="a", input=JobInput(prompt="Go."))) == "79f8e4cee0d8667718691746add2435c"
    )


@pytest.mark.parametrize("where", ["locale=de", {"locale": None}, {"year": {"$gt": 1}}, {1: "x"}, False])
def test_a_filter_that_is_not_understood_is_refused(where):
    with pytest.raises(InvalidInput, match="knowledge_filter"):
        ACTOR.run(script("Done."), knowledge_filter=where)


async def test_a_store_with_only_the_released_methods_refuses_a_filter():
    stores = MemoryStores()
    stores.sessions = ReleasedStore(stores.sessions)
    submission = Submission(id="a", session="a", input=JobInput(prompt="Go."), knowledge_filter={"acl": []})
    with pytest.raises(ConfigError, match=r"ReleasedStore.*FilterKeeper"):
        await JobQueue(stores, LocalBroker()).submit(submission)
    assert await stores.sessions.job("a") is None


async def test_a_sweep_resends_the_lost_message_of_a_filtered_job(connection, redis_server):
    rig, ready = Rig(RedisSessionStore(connection)), connection.keys("ready", "copilot:2")
    await rig.submit("a", knowledge_filter={"acl": ["all"]})
    redis_server.redis.zincrby(ready, 60_000, "a")
    assert not (await rig.store.sweep({("copilot", 2): True}, take_over=False)).ready
    redis_server.redis.zincrby(ready, -120_000, "a")
    assert ids((await rig.store.sweep({("copilot", 2): True}, take_over=False)).ready) == ["a"]
