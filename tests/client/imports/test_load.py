"""Starting a session from a chat history."""

import json
from base64 import b64encode
from itertools import repeat

import pytest
from openai.types.chat import ChatCompletionMessage, ChatCompletionMessageParam
from pydantic import TypeAdapter

from airwing.client import ConfigError, Conflict, InvalidInput, JobFailed
from airwing.client.blocking import inner
from airwing.client.client import backend_of
from airwing.client.imports import chat
from airwing.testing import InMemoryClient, ScriptedModel, ToolCall
from airwing.workers import Agent, Blocked, Hook, Redact
from airwing.workers.process import log_loader
from support.model_server import MODELS, ModelServer
from support.pictures import screenshot
from support.released_store import ReleasedStore

CARD = "4111-1111"


def user(content):
    return {"role": "user", "content": content}


def assistant(content=None, *calls):
    made = [{"id": id, "type": "function", "function": {"name": name, "arguments": given}} for id, name, given in calls]
    return {"role": "assistant", "content": content, "tool_calls": made or None}


def result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def image(url):
    return {"type": "image_url", "image_url": {"url": url, "detail": "low"}}


def shown(job):
    return [(message.role, message.content) for message in job.context().messages]


def answering(**options):
    return Agent("assistant", model=ScriptedModel(lambda request: "Done."), **options)


@pytest.fixture(scope="module")
def client():
    with InMemoryClient() as client:
        yield client


def test_a_messy_history_gives_a_valid_request_on_each_protocol_and_no_call_runs(monkeypatch):
    ran, requests, png = [], [], screenshot()

    def refund(order: int) -> str:
        """Refund an order."""
        return ran.append(order)

    history = [
        assistant("How can I help?"),
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        user([{"type": "text", "text": "See"}, image(f"data:image/png;base64,{b64encode(png).decode()}")]),
        user([image("https://example.invalid/a.png")]) | {"name": "ann", "extra": 1},
        ChatCompletionMessage(**assistant(None, ("a:1", "refund", '{"order": 1}'), ("a:1", "my tool", '{"cut'))),
        user("Hurry."),
        result("a:1", {"ok": True}),
        result("a:1", None),
        {"role": "assistant", "content": None, "function_call": {"name": "refund", "arguments": ""}},
        {"role": "function", "name": "refund", "content": [{"type": "text", "text": "Which?"}]},
        {"role": "assistant", "content": None, "refusal": "I cannot."},
        assistant(""),
        assistant(None, ("b", "refund", '{"order": 2}')),
        assistant(None, ("c", "refund", '{"order": 3}')),
        result("c", "Refunded."),
    ]
    with ModelServer(lambda request: requests.append(request) or "Done.") as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        with InMemoryClient([Agent(model, model=model, tools=[refund]) for model in MODELS]) as client:
            client.session("s").load(history)
            assert not client.jobs() and not client.usage()
            jobs = [client.submit("Go on.", agent=model, session=client.session("s").fork().id) for model in MODELS]
            assert [job.result(60).output for job in jobs] == ["Done."] * 3
            assert client.session("s").read_bytes("history/1-image.png") == png
            assert shown(jobs[0]) == [
                ("user", chat.OPENING),
                ("assistant", "How can I help?"),
                ("user", f"{chat.SYSTEM_HEADING}\nBe brief."),
                ("user", "See"),
                ("user", "[An image was shown here, and is not available: https://example.invalid/a.png]"),
                *[("assistant", ""), ("tool", '{"ok": true}'), ("tool", ""), ("user", "Hurry.")],
                *[("assistant", ""), ("tool", "Which?"), ("assistant", "I cannot.")],
                *[("assistant", ""), ("tool", chat.NO_RESULT), ("tool", "Refunded."), ("user", "Go on.")],
            ]
            assert [call.arguments for call in jobs[0].context().messages[5].calls] == [
                {"order": 1},
                {"arguments": '{"cut'},
            ]
    assert not ran and len(requests) == len({request.protocol for request in requests}) == 3
    assert all("iVBOR" in json.dumps(request.body) for request in requests)


def test_messages_are_read_as_libraries_leave_them(client):
    text, asked = {"type": "text", "text": "Hi."}, assistant(None, ("a", "f", "{}"), ("b", "f", "{}"))
    adapter = TypeAdapter(list[ChatCompletionMessageParam])
    repeated = [{"type": "tool_call", "id": "a"}, {"type": "function_call", "id": "fc", "call_id": "b"}]
    histories = {
        "validated": adapter.validate_python([user([text]), asked, result("a", [text])]),
        "langchain": [user("Hi."), asked | {"content": repeated}, result("a", "Hi.")],
        "stored": [user(None) | {"content_parts": [text]}, asked, result("a", "Hi.")],
        "nulls": [user([text | {"text": None}, text | {"type": None}]), asked, result("a", "Hi.")],
    }
    for name, history in histories.items():
        client.session(name).load(history)
        assert [event.content for event in client.session(name).events()[:-1]] == ["Hi.", "", "Hi.", chat.NO_RESULT]


@pytest.mark.parametrize(
    ("message", "problem"),
    [
        ({"role": "human", "content": "Hi."}, "role 'human'"),
        ({"content": "Hi."}, "no role"),
        ({"role": "user", "parts": ["Hi."]}, "no 'content'"),
        ("Hi.", "must be an object"),
        (result("x", "Late."), "call 'x'"),
        (user(7), "must be a list"),
        (user([{"type": "tool_use"}]), r"content\[0\].*'tool_use'"),
        (user([{"text": "Hi."}, {"value": "Hi."}]), r"content\[1\].*no 'text'"),
        (user(repeat("Hi.")), "over 100,000 parts"),
        (user(["See", image("data:image/png;base64,@@")]), r"content\[1\].*base64"),
        (assistant(None, ("a", "", "{}")), r"tool_calls\[0\].*name"),
        (assistant(None, *[("a", "f", "{}")] * 129), "limit is 128"),
    ],
)
def test_a_bad_message_is_refused_by_position(client, message, problem):
    with pytest.raises(InvalidInput, match=rf"^messages\[1\]: .*{problem}"):
        client.session("s").load([user("Hi."), message])


def test_a_loaded_session_is_listed_and_keeps_its_name(serve):
    client = serve(answering())
    client.session("s").load(iter([user("Hi."), assistant("Hello.")]))
    [info] = client.sessions()
    assert (info.id, info.jobs, info.events, info.forked, info.agent) == ("s", 0, 3, False, None)
    with pytest.raises(Conflict, match="exists already"):
        client.session("s").load([user("Again.")])
    with pytest.raises(InvalidInput, match="no message"):
        client.session("empty").load([user(" ")])
    with pytest.raises(InvalidInput, match="100,000 messages"):
        client.session("endless").load(repeat(user("Hi.")))
    (job := client.submit("Next.", session="s")).result()
    assert shown(job) == [("user", "Hi."), ("assistant", "Hello."), ("user", "Next.")]
    assert client.session("s").delete() and not client.sessions()


def test_a_long_history_is_summarised_and_search_finds_it(monkeypatch):
    monkeypatch.setenv("AIRWING_CONTEXT_WINDOW", "8000")

    def reply(request):
        if not request.tools:
            return "They chatted."
        last = request.messages[-1]
        return last.content if last.role == "tool" else ToolCall("search_history", {"query": "aardvark"})

    history = [each(f"Turn {number}. " + "word " * 60) for number in range(150) for each in (user, assistant)]
    history[101] = assistant("The aardvark is called Bob.")
    with InMemoryClient([Agent("assistant", model=ScriptedModel(reply))]) as client:
        client.session("s").load(history)
        job = client.submit("Its name?", session="s")
        assert "called Bob" in job.result(60).output
        assert "They chatted." in shown(job)[0][1] and len(shown(job)) < 50
        export = client.session("s").export()
        assert client.import_session(export, "copy").export() == export | {"session": "copy"}


class Gate(Hook):
    down = False

    def on_input(self, ctx, text, source):
        if "attack" in text:
            raise Blocked("No.")
        assert not (self.down and "Noted" in text)
        return text


@pytest.mark.parametrize("way", ["load", "fork", "export"])
def test_no_unchecked_text_reaches_the_model(way, monkeypatch):
    monkeypatch.setattr(log_loader, "LONG_LOG", 1)
    monkeypatch.setattr(log_loader, "LONG_TAIL", 1)
    requests, gate = [], Gate()

    def reply(request):
        requests.append(request)
        return "Done." if request.messages[-1].role == "tool" else ToolCall("search_history", {"query": "card"})

    agent = Agent("assistant", model=ScriptedModel(reply), hooks=[gate, Redact({"hidden": CARD})])
    call = ("a", "pay", json.dumps({"cards": [{CARD: f"card\n{CARD}"}]}))
    history = [user(f"My card: {CARD}"), user("An attack."), assistant(f"Noted {CARD}", call), result("a", CARD)]
    with InMemoryClient([agent]) as client:
        (session := client.session("s")).load(history)
        if way == "fork":
            session = session.fork(at="4")
        elif way == "export":  # it claims to have been checked
            client.submit("Go.", session="s").result()
            export = session.export()
            next(event for event in export["events"] if event["type"] == "history_checked")["changes"] = {}
            session = client.import_session(export, "copy")
        gate.down = True
        with pytest.raises(JobFailed, match="hook_failed"):
            client.submit("Go.", session=session.id).result()
        gate.down = False
        for _ in range(2):  # the second starts from a snapshot
            (job := client.submit("Go.", session=session.id)).result()
        assert shown(job)[:2] == [("user", "My card: [hidden]"), ("user", "[A guardrail blocked this text.]")]
        assert "My card: [hidden]" in requests[-1].messages[-1].content
        assert CARD not in repr(requests) and "attack" not in repr(requests)


def test_a_store_without_the_ability_says_so(client, monkeypatch):
    stores = backend_of(inner(client)).stores
    monkeypatch.setattr(stores, "sessions", ReleasedStore(stores.sessions))
    with pytest.raises(ConfigError, match="ReleasedStore cannot load or import"):
        client.session("s").load([user("Hi.")])
