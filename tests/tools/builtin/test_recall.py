"""How `recall_notes` and `search_history` rank, by words and by meaning."""

import re

import pytest

from airwing.records import AssistantMessage, ToolMessage, UserMessage
from airwing.stores import InMemoryNoteStore
from airwing.stores.knowledge.scratch import index, stretches
from airwing.testing import ScriptedModel, ToolCall, tool_context
from airwing.tools import JITContextAwareTool, tool
from airwing.workers import Agent
from support.embedders import toy  # noqa: F401
from support.embedding_server import EmbeddingServer, error

NOTES = {
    "diet": "The customer is allergic to peanuts.",
    "home_address": "12 Mill Lane, Leeds.",
    "pet": "The customer has a puppy.",
    "order": "Order ffab12cd34 was late.",
}


@pytest.fixture
def notebook():
    store = InMemoryNoteStore(len(NOTES))
    for key, content in NOTES.items():
        store.save(key, content, 3, 0)
    return store


async def recalled(store, query):
    text = await JITContextAwareTool(note_store=store).build_tools()[1].execute(query=query)
    return re.findall(r"(?m)^\[(\w+)\]", text), text


async def searched(history, query, **options):
    text = await JITContextAwareTool().build_tools()[2].execute(tool_context(history=history), query=query, **options)
    return [int(item) for item in re.findall(r"(?m)^item=(\d+)", text)]


@pytest.mark.parametrize(
    ("query", "key"),
    [
        ("What is the customer allergic to?", "diet"),
        ("peanut, allergies", "diet"),
        ("what is their address", "home_address"),
        ("ab12cd", "order"),
    ],
)
async def test_a_question_finds_its_note_first(notebook, query, key):
    keys, text = await recalled(notebook, query)
    assert keys[0] == key and "No notes match" not in text


async def test_a_miss_offers_the_nearest_notes(notebook):
    keys, text = await recalled(notebook, "pupy")
    assert text.startswith("No notes match") and keys[0] == "pet" and "has a puppy" in text
    notebook.save("diet", NOTES["diet"], 5, 0)
    assert (await recalled(notebook, "zzz"))[0][0] == "diet"


async def test_a_note_that_a_question_found_is_not_the_next_to_be_evicted(notebook):
    await recalled(notebook, "Is anyone allergic?")
    notebook.save("new", "x", 3, 0)
    assert sorted(notebook.keys()) == ["diet", "new", "order", "pet"]


async def test_the_index_follows_changes_to_the_notebook(bench):
    tools = bench()
    for content in ("a walrus", "an oyster"):
        await tools.ok("save_note", key="k", content=content)
        assert await tools.ok("recall_notes", query=f"where is {content}?") == f"[k] (importance 3) {content}"
    assert "No notes match" in await tools.ok("recall_notes", query="the walrus?")


async def test_a_turn_gains_from_the_one_that_it_answers():
    history = ["Which airline do we avoid?", "We avoid Zebrair.", "Fine.", "We avoid Mondays.", "Fine."]
    assert (await searched(history, "airline to avoid"))[:2] == [0, 1]


async def test_the_exact_phrase_comes_before_its_words_and_an_items_number_is_no_word():
    history = ["refused the connection to pool", "the connection refused by the pool", "pool connection was refused"]
    assert (await searched([*history, "x"], "connection refused"))[0] == 1
    assert await searched(history, "2") == []


async def test_a_part_of_an_id_is_found_although_other_items_have_its_pieces():
    assert (await searched(["trace ffab12cd34 failed", "ab 12", "12 cd"], "ab12cd"))[0] == 0


@pytest.mark.parametrize("room", [0, 100, 1 << 20], ids=["scanned", "partly indexed", "indexed"])
async def test_a_line_in_a_long_result_is_found_however_much_is_indexed(monkeypatch, room):
    monkeypatch.setattr(index, "MAX_INDEXED_SIZE", room)
    lines = [f"request {number} served" for number in range(10_000, 50_000)]
    lines[31_000] = "request 17 failed"
    history = [UserMessage("Why did it fail?"), ToolMessage(call_id="c", name="logs", content="\n".join(lines))]
    ctx, search = tool_context(history=history), JITContextAwareTool().build_tools()[2]
    assert "request 17 failed" in await search.execute(ctx, query="what of request 17?")
    assert await searched(history, "failures failing", role="user") == [0]


@pytest.mark.parametrize(
    ("query", "line"),
    [("what did host 10.3.2.1 do?", "host 10.3.2.1"), ("who has v3.1.2", "has 3.1.2"), ("Geneve", "à Genève")],
)
async def test_a_scan_finds_a_code_whose_digits_are_everywhere_and_a_word_without_accents(monkeypatch, query, line):
    monkeypatch.setattr(index, "MAX_INDEXED_SIZE", 0)
    monkeypatch.setattr(stretches, "MAX_INDEXED_CHARS", 2 * stretches.STRETCH_CHARS)
    noise = "host 10.1.2.3 has 1.2.3\n" * 2_000
    history = [ToolMessage(call_id="c", name="logs", content=f"{noise}{line}\n{noise}")]
    assert line in await JITContextAwareTool().build_tools()[2].execute(tool_context(history=history), query=query)


async def test_a_search_does_not_wait_for_a_model_as_long_as_an_add_does(monkeypatch):
    with EmbeddingServer() as server:
        for name, value in {**server.env, "AIRWING_EMBEDDING_MODEL": "openai:toy"}.items():
            monkeypatch.setenv(name, value)
        server.fault = lambda request: None if request.texts == ["red"] else error(429, "Wait.", retry_after="3")
        assert await searched([UserMessage("My automobile is red.")], "red") == [0]
        assert [request.texts for request in server.requests] == [["red"], ["My automobile is red."]]


async def test_with_a_model_notes_and_history_are_found_by_meaning(notebook, toy, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", toy.name)
    history = [UserMessage("My automobile is red."), AssistantMessage("Send a card.")]
    assert ((await recalled(notebook, "dog"))[0][0], (await searched(history, "car"))[0]) == ("pet", 0)
    toy.off()
    keys, text = await recalled(notebook, "peanuts")
    assert keys == ["diet"] and text.startswith("Searched by words alone.")


def test_nothing_is_embedded_until_a_search_and_nothing_twice(serve, toy, monkeypatch, request):  # noqa: F811
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", toy.name)

    def reply(asked):
        name, _, query = (last := asked.messages[-1]).content.partition(":")
        if isinstance(last, ToolMessage):
            return last.content
        return ToolCall(name, {"query": query}) if query else "Noted."

    client = serve(Agent("a", model=ScriptedModel(reply)))

    def ask(prompt, session="s", **options):
        return client.submit(prompt, agent="a", session=session, notebook="n", **options).result(timeout=60).output

    client.notebook("n").save("pet", "A puppy.")
    ask("My automobile is red.", files={"a.txt": "See a physician."})
    ask("grep_knowledge:physician")
    assert toy.calls() == []
    for _ in range(2):
        assert "My automobile" in ask("search_history:car")
        assert "See a physician" in ask("search_knowledge:doctor")
    assert all("A puppy" in ask("recall_notes:dog", session) for session in "st")
    assert len(toy.texts()) == len(set(toy.texts()))
    if request.node.callspec.params["serve"] == "redis":
        connection = request.getfixturevalue("connection")
        caches = connection.call("KEYS", connection.keys("vectors", "*"))
        assert len(caches) == 2 and all(connection.call("TTL", key) > 0 for key in caches)
        client.session("s").delete()
        assert connection.call("KEYS", connection.keys("vectors", "session:*")) == []


async def test_with_a_model_a_deferred_tool_is_found_by_meaning(bench, toy, monkeypatch):  # noqa: F811
    @tool(deferred=True)
    def pay_back() -> None:
        """Give a customer a reimbursement."""

    assert "No tool matches" in await bench(pay_back).ok("search_tools", query="refund")
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", toy.name)
    assert "pay_back" in await bench(pay_back).ok("search_tools", query="refund")
