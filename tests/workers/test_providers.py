"""Whole jobs over real HTTP, against a server that refuses what providers refuse."""

import os
import threading

import pytest

from airwing.client import JobFailed
from airwing.testing import InMemoryClient, ScriptedModel, ToolCall
from airwing.tools import Tool
from airwing.workers import Agent
from support.model_server import KEY, MODELS, Call, HttpError, ModelServer, Reply, streams
from support.redis_server import wait_until

PLANNING = ["add_todo", "complete_todo", "get_todo"]
COPILOT = [*PLANNING, "get_knowledge", "grep_knowledge", "search_knowledge", "read_file"]
COPILOT += ["save_note", "recall_notes", "search_history", "context_stats"]
each_protocol = pytest.mark.parametrize("model", MODELS)


@pytest.fixture
def provider(monkeypatch):
    def start(reply, **options):
        servers.append(server := ModelServer(reply, **options).__enter__())
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        return server

    servers = []
    yield start
    for server in servers:
        server.__exit__()


def lookup(n: int) -> str:
    """Look a thing up."""
    return f"Thing {n}. " + "It is so. " * 100


def test_workers_in_different_modes_each_offer_exactly_their_own_groups(fleet, provider):
    server = provider(lambda request: ",".join(request.tools))
    env = {"AIRWING_MODEL": "openai-chat:m", "AIRWING_MODES__PILOT__TOOL_GROUPS": "planning,human"}
    workers = {
        "pilot": fleet.fork(wait=False, AIRWING_MODE="pilot", **env),
        "navigator": fleet.fork("--mode", "navigator", wait=False, **env),
    }
    offered = {
        "pilot": [*PLANNING, "ask_user"],
        "navigator": [*COPILOT, "write_file", "edit_file", "list_files", "dmail", "delegate"],
    }
    unserved = fleet.client.submit("Go.", mode="copilot")
    for mode, job in {mode: fleet.client.submit("Go.", mode=mode) for mode in workers}.items():
        assert sorted(job.result(60).output.split(",")) == sorted(offered[mode])
        assert fleet.process_of(next(job.events()).worker) is workers[mode]
    assert (unserved.info().reason, server.refusals) == ("no_worker", [])


def test_the_worker_that_takes_over_sends_the_thinking_back_unchanged(fleet, provider):
    gate = threading.Event()

    def reply(request):
        if request.results:
            return Reply(text="Done.", gate=gate)
        return Reply(thinking="Let me think. ✓", calls=[Call("add_todo", {"item": "x"})])

    server = provider(reply)
    env = {"AIRWING_LEASE_SECONDS": "2", "AIRWING_MODE": "a,b,c"}
    for mode, model in zip("ABC", MODELS, strict=True):
        env |= {f"AIRWING_MODES__{mode}__TOOL_GROUPS": "planning", f"AIRWING_MODES__{mode}__MODEL": model}
    first = fleet.fork(**env)
    jobs = [fleet.client.submit("Go.", mode=mode) for mode in "abc"]
    wait_until(lambda: len(server.requests) == 6)
    first.kill()
    gate.set()
    fleet.fork(**env)
    assert [(job.result(60).output, job.info().attempts) for job in jobs] == [("Done.", 2)] * 3
    assert (len(server.requests), server.refusals) == (9, [])
    interrupted = [earlier.body for earlier in server.requests[:6] if earlier.results]  # the jobs run in any order
    assert len(interrupted) == 3
    for request in server.requests[6:]:
        assert request.messages[1].thinking == ["Let me think. ✓"]
        assert request.body in interrupted


@each_protocol
def test_broken_arguments_and_ids_leave_every_later_request_valid(provider, model):
    calls = [Call("lookup", '{"n": 1', id="x"), Call("lookup", {"n": "many"}, id="x"), Call("lookup", {"n": 3}, id="")]
    server = provider([calls, [Call("lookup", "[]"), Call("nope", "")], "Done."])
    assert Agent("a", tools=[lookup]).run("Go.", model=model).output == "Done."
    ran = [result.content.startswith("Thing") for result in server.requests[-1].results]
    assert (ran, server.refusals) == ([False, False, True, False, False], [])


@each_protocol
def test_nothing_of_a_broken_reply_is_committed(provider, model, monkeypatch):
    monkeypatch.setattr("random.uniform", lambda low, high: 0.001)
    faults = [
        Reply(text="Wrong.", calls=[Call("lookup", {"n": 1})], fault=fault)
        for fault in ("break", "truncate", "error", "garbage")
    ]
    server = provider([*faults, HttpError(529), HttpError(429), Reply(text="Right.", usage=False)])
    result = Agent("a", tools=[lookup]).run("Go.", model=model)
    assert (result.output, result.steps, result.usage.input_tokens > 0) == ("Right.", 1, True)
    assert all(request.body == server.requests[0].body for request in server.requests)


@each_protocol
def test_a_provider_with_a_smaller_window_than_assumed_corrects_it(provider, model):
    numbers = iter(range(30))

    def reply(request):
        return Call("lookup", {"n": n}) if request.tools and (n := next(numbers, None)) is not None else "Done."

    server = provider(reply, window=4000)
    assert Agent("a", tools=[lookup]).run("Go.", model=model).steps == 31
    assert 1 <= len(server.refusals) <= 2


@each_protocol
def test_a_job_outlives_the_edits_that_make_its_thinking_invalid(provider, model, monkeypatch):
    monkeypatch.setenv("AIRWING_MODES__COPILOT__WORKING_TOKENS", "4000")
    numbers = iter(range(30))

    def reply(request):
        n = next(numbers, None) if request.tools else None
        return "Done." if n is None else Reply(thinking=f"Thought {n}.", calls=[Call("lookup", {"n": n})])

    server = provider(reply)
    with InMemoryClient([Agent("a", tools=[lookup], tool_groups=[])], model=model) as client:
        job = client.submit("Go.", agent="a")
        assert job.result().steps == 31
        edits = sum(event.type in ("masked", "summarised") for event in job.events())
    assert 1 <= len(server.refusals) <= edits
    thoughts = [[m.thinking for m in request.messages if m.calls] for request in server.requests[1:] if request.tools]
    assert sum(not turns[-1] for turns in thoughts) == len(server.refusals)


@pytest.mark.parametrize("dialect", ["mistral", "alternating_template", "deepseek"])
def test_a_session_moves_to_a_strict_server_and_is_steered_there(provider, dialect):
    def steer(n: int) -> str:
        """Have the user write while this runs."""
        jobs[-1].send("Be quick.")
        return "steered"

    server, jobs, submitted = provider([Call("lookup", {"n": 1}), "One."]), [], threading.Event()
    agents = [Agent("first", tools=[lookup], model=MODELS[2]), Agent("second", tools=[steer], model=MODELS[1])]
    with InMemoryClient(agents) as client:
        assert client.submit("Go.", agent="first", session="s").result().output == "One."
        server.dialect, server.reply = dialect, [Reply(calls=[Call("steer", {"n": 2})], gate=submitted), "Two."]
        jobs.append(client.submit("Again.", agent="second", session="s"))
        submitted.set()
        assert jobs[0].result().output == "Two."
        assert not [event for event in jobs[0].events() if event.type == "model_failed"]
    assert server.requests[-1].prompt == "Be quick."


def test_anthropic_takes_a_tool_with_a_draft_7_tuple_and_odd_property_names(provider):
    class Query(Tool):
        name = "query"
        parameters = {  # noqa: RUF012
            "type": "object",
            "properties": {
                "span": {"type": "array", "items": [{"type": "integer"}, {"type": "integer"}]},
                "page": {"type": "object", "properties": {"$top": {"type": "integer"}}},
            },
        }

        def execute(self, span, page):
            return [span, page]

    server = provider([Call("query", {"span": [1, "2"], "page": {"top": 3}}), "Done."])
    assert Agent("a", tools=[Query()], tool_groups=[]).run("Go.", model=MODELS[2]).output == "Done."
    assert server.requests[-1].protocol == "messages" and not server.refusals
    assert server.requests[-1].messages[-1].content == '[[1,2],{"$top":3}]'


def test_a_job_outlives_replies_that_end_unfinished(provider):
    unparsed = HttpError(400, "Failed to call a function.", "tool_use_failed")
    malformed = streams.chat({"content": "Let me look."}, finish="function_call_filter: MALFORMED_FUNCTION_CALL")
    provider([unparsed, Call("lookup", {"n": 1}), malformed, "Done."])
    result = Agent("a", tools=[lookup]).run("Go.", model=MODELS[1])
    assert (result.output, result.steps) == ("Done.", 4)


@each_protocol
def test_a_wrong_key_fails_at_once_and_is_not_repeated(provider, model, monkeypatch):
    server = provider(lambda request: "Hi.", key="another-key")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with pytest.raises(JobFailed, match=r"model_auth.*_API_KEY") as caught:
        Agent("a").run("Go.", model=model)
    assert KEY not in str(caught.value) and len(server.refusals) == 1


@pytest.mark.skipif("TEST_MODEL_URL" not in os.environ, reason="opt-in: set TEST_MODEL_URL to a llama.cpp server")
@pytest.mark.parametrize("protocol", ["openai", "openai-chat", "anthropic"])
@pytest.mark.timeout(600)
def test_a_real_model_calls_a_tool_and_reads_its_result(protocol, monkeypatch):
    url, weather, asked = os.environ["TEST_MODEL_URL"].rstrip("/"), {"Paris": "sunny", "Oslo": "snowy"}, []
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)

    def get_weather(city: str) -> str:
        """Get the weather in a city."""
        asked.append(city)
        return weather.get(city, "rainy")

    def agent(name, model):
        settings = {"temperature": 0, "max_tokens": 60}
        instructions = "You are a helpful assistant. Use the tools."
        return Agent(
            name, instructions=instructions, model=model, model_settings=settings, tools=[get_weather], tool_groups=[]
        )

    # A tiny model calls a tool only after examples, so two scripted jobs open the session.
    replies = [
        r for city, sky in weather.items() for r in (ToolCall("get_weather", {"city": city}), f"It is {sky} in {city}.")
    ]
    real = agent("real", f"{protocol}:{os.environ.get('TEST_MODEL_NAME', 'smol')}")
    with InMemoryClient([agent("example", ScriptedModel(replies)), real]) as client:
        for city in weather:
            client.submit(f"What is the weather in {city}?", agent="example", session="s").result()
        job = client.submit("What is the weather in Rome?", agent="real", session="s")
        assert "rainy" in job.result().output
        assert asked[2:] == ["Rome"]
        assert not any(event.estimated for event in job.events() if event.type == "model_replied")


@pytest.mark.parametrize("cause", ["pause", "compaction", "server tool"])
def test_usage_that_sums_several_passes_does_not_narrow_the_window(provider, cause, monkeypatch):
    monkeypatch.setenv("AIRWING_CONTEXT_WINDOW", "20000")

    def reply(request):
        size, done = len(str(request.body)) // 4, len(request.results)
        usage = {"input_tokens": size, "output_tokens": 5}
        use = {"type": "tool_use", "id": f"toolu_{done}", "name": "lookup", "input": {"n": done}}
        blocks = [[use] if done < 24 else "Done."]
        search = {"type": "server_tool_use", "id": f"srv_{done}", "name": "web_search", "input": {}}
        found = {"type": "web_search_tool_result", "tool_use_id": f"srv_{done}", "content": []}
        if cause == "compaction":
            usage["iterations"] = [usage | {"type": kind} for kind in ("compaction", "compaction", "message")]
        elif cause == "server tool":
            blocks, usage["input_tokens"] = [[search], [found], *blocks], 3 * size
        elif (last := request.body["messages"][-1])["role"] == "user" or len(last["content"]) < 4:
            return streams.messages([search], [found], stop="pause_turn", usage=usage)
        return streams.messages(*blocks, usage=usage)

    provider(reply)
    agent = Agent("a", tools=[lookup], model="anthropic:m")
    with InMemoryClient([agent]) as client:
        job = client.submit("Go.", agent="a")
        assert job.result().output == "Done."
        assert not {"masked", "summarised"} & {event.type for event in job.events()}
