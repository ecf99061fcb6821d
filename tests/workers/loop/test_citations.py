"""A citation is the passage that the model saw under that number, or nothing."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from airwing.client import JobFailed, Limits
from airwing.context.log.fold import Fold
from airwing.context.log.passages import Passages, indented, stored
from airwing.records import CallFinished, Citation, ModelReplied, ToolCall, log
from airwing.stores import KnowledgeStore
from airwing.testing import InMemoryClient, ScriptedModel
from airwing.tools import ContextAwareTool
from airwing.tools.builtin.knowledge import SearchKnowledge
from airwing.workers import Agent
from airwing.workers.loop.citations import MAX_CITATIONS, citations_in, renumber
from support.agents import FollowsScript, call, guarded, script
from support.serving import pending

TEXTS = {"apples": "Apples are red.\n\n  And crisp.", "pears": "Pears are green.", "plums": "Plums are blue."}


class Briefing(ContextAwareTool):
    name = "briefing"

    async def execute(self, query: str, padding: int = 0) -> str:
        """An application's tool around the built-in search."""
        search = SearchKnowledge().bind(self.context)
        return f"{'pad ' * padding}\n{await search.execute(query)}\n{'pad ' * padding}"


ACTOR = Agent("assistant", model=FollowsScript(), tools=[guarded, Briefing()])


def search(query, **more):
    return call("search_knowledge", query=query, **more)


def numbered(*texts):
    passages = Passages()
    passages.show([Citation(number=0, collection="c", key=f"k{n}", line=1, text=t) for n, t in enumerate(texts)])
    return passages


def cited(job):
    return [(citation.number, citation.key) for citation in job.result(60).citations]


def shown(job):
    results = [event.content for event in job.events() if event.type == "call_finished"]
    return [re.findall(r"^\[(\d+)\] (\S+) \(", result, re.M) for result in results]


@pytest.fixture
def client():
    with InMemoryClient([ACTOR]) as client:
        client.knowledge().add_many(TEXTS)
        yield client


@pytest.mark.parametrize(
    ("answer", "numbers"),
    [
        ("Red [1].", [1]),
        ("Five days[2]. Or six.[1][3] Again [2].", [2, 1, 3]),
        ("See [1, 2], [3; 4] and [ 5 ].", [1, 2, 3, 4, 5]),
        ("[1,2, and 4] [3 and 5]", [1, 2, 4, 3, 5]),
        ("[1-3] [4–5]", [1, 2, 3, 4, 5]),
        ("五天【1】［2］，见【3，4】【5†source】", [1, 2, 3, 4, 5]),
        ("退款需要五天[1]。", [1]),
        ("Red[^1], **[2]**, \\[3\\], [[4]](doc.md), <sup>[5]</sup>", [1, 2, 3, 4, 5]),
        ("In the U.S.[1] at 4.5[2] percent", [1, 2]),
        ("[0] [6] [99] [2-1] [1-2024] [1.5] [a] [] [-1] [1 apple] (2)", []),
        ("A share in [0, 1], a mark in [0-5], and so on [10, 2].", [2]),
        ("Use `items[1]` or ``a ` [2]``, as in [3].", [3]),
        ("```python\nx = [1, 2]\nitems[3]\n```\nSo [4].\n  ~~~\n[5]", [4]),
        ("items[1] = 2, row_ids[2], sys.argv[3], grid[0][4], x[5], items[1].name", []),
        ("first = items[1], then print(items[2]) (in days[3])", [3]),
        ("A stray ` tick [1].\nAnd ` another [2].", [1, 2]),
        ('{"ids": [1, 2], "why": "See [3]."}', [3]),
        ({"ids": [1], "[2]": [{"why": "See [3]."}, "[4]"]}, [3, 4]),
    ],
)
def test_citations_are_read_as_models_write_them(answer, numbers):
    assert [citation.number for citation in citations_in(answer, numbered(*"abcde"))] == numbers


def test_a_documents_own_footnote_in_a_quote_cites_nothing():
    passages = numbered("Paris lies on the river Seine.[2] It is large.", "Lyon is smaller.")
    assert [c.number for c in citations_in('"Paris lies on the river Seine.[2] It is large." [1]', passages)] == [1]
    assert [c.number for c in citations_in("Lyon is smaller.[2]", passages)] == [2]


def test_an_answer_has_a_bounded_number_of_citations():
    assert len(citations_in("[1-90] [91-180]", numbered(*map(str, range(200))))) == MAX_CITATIONS


@given(st.text("a \n[1]é😀", max_size=30), st.text("a \n", max_size=9))
def test_a_passage_comes_back_from_the_log_exactly(text, around):
    passage, content = Citation(number=7, collection=None, key="k", line=2, text=text), around + indented(text) + around
    result = CallFinished(call_id="c", name="n", content=content, passages=(stored(passage, content),))
    (passages := Passages()).apply(log.decode(log.encode(result)), [])
    assert passages.get(7) == passage and result.passages[0].text is None


def test_numbers_run_on_over_searches_pages_a_rewind_and_a_new_claim(serve):
    steps = [
        [search("plums"), search("nothing"), search("plums pears green", top_k=1)],
        [call("dmail", action="send", checkpoint_id=0, message="Plums: [1].")],
        [call("guarded", label="x")],
        [search("apples crisp red plums", top_k=1, offset=offset) for offset in (0, 1)],
    ]
    replies = [*([ToolCall(**each) for each in step] for step in steps), "Red [3], green [2], unknown [4]."]
    client = serve(Agent("assistant", model=ScriptedModel(replies), tools=[guarded]))
    client.knowledge().add_many(TEXTS)
    job = client.submit("Go.", mode="navigator")
    waiting = pending(job)[0]
    client.knowledge().add("pears", "Pears are brown now.")
    job.deny(waiting.id)

    assert job.result(60).citations == [
        Citation(number=3, collection="default", key="apples", line=1, text=TEXTS["apples"]),
        Citation(number=2, collection="default", key="pears", line=1, text="Pears are green."),
    ]
    assert [*filter(None, shown(job))] == [[("1", "plums")], [("2", "pears")], [("3", "apples")], [("1", "plums")]]
    assert client.session(job.id).export()["state"] == {}
    results = [event for event in job.events() if event.type == "call_finished"]
    assert {passage.text for result in results for passage in result.passages or ()} == {None}, "stored once"


def test_a_retry_a_follow_up_and_a_fork_go_on_from_the_sessions_numbers(client):
    stopped = client.submit(script(search("plums"), search("pears"), "[1][2]"), limits=Limits(max_steps=1), session="s")
    with pytest.raises(JobFailed):
        stopped.result(60)
    assert cited(stopped.retry(Limits(max_steps=9))) == [(1, "plums"), (2, "pears")]
    client.knowledge().add("plums", "Plums are purple.")
    for session in (client.session("s").fork().id, "s"):
        citations = client.submit(script(search("plums"), "[1] [3]"), session=session).result(60).citations
        assert [citation.text for citation in citations] == ["Plums are blue.", "Plums are purple."]


def test_passages_from_before_a_change_of_filter_are_not_cited(client):
    client.knowledge().add("figs", "Figs are sweet.", metadata={"acl": "all"})
    client.submit(script(search("plums"), "[1]"), session="s").result(60)
    job = client.submit(script(search("figs"), "[1] [2]"), session="s", knowledge_filter={"acl": "all"})
    assert cited(job) == [(2, "figs")]


def test_a_childs_citations_get_its_parents_numbers(client):
    children = [
        call("delegate", task=script(search("pears"), search("plums"), "Green [1], both [1, 2], made up [3].")),
        call("delegate", task=script("Without a search [1].")),
    ]
    job = client.submit(script(search("plums"), children, search("apples"), "[2] [1] [3]"), mode="navigator")
    assert cited(job) == [(2, "pears"), (1, "plums"), (3, "apples")]
    answers = [event.content for event in job.events() if event.type == "call_finished" and event.name == "delegate"]
    assert sorted(answers) == ["Green [2], both [2][1], made up (3).", "Without a search (1)."]


def test_renumbering_leaves_code_and_data_alone():
    assert renumber("Rows [1, 17, 230] are in [0, 1] [1].", {1: 9}) == "Rows (1, 17, 230) are in [0, 1] [9]."
    assert renumber("`a[1]` [1]", {1: 9}) == "`a[1]` [9]"
    assert renumber('{"a": [1], "b": "[1]"}', {1: 9}) == '{"a": [1], "b": "[9]"}'


def test_files_pages_and_documents_of_one_key_are_told_apart(client):
    client.knowledge("other").add("notes.md", "Cover.\fKiwis are hairy.")
    prompt = script(search("hairy"), search("brown"), call("get_knowledge", key="plums"), "[1] [2] [3]")
    job = client.submit(prompt, knowledge=["default", "other"], files={"notes.md": "Kiwis are brown."})
    places = [(citation.collection, citation.key, citation.page) for citation in job.result(60).citations]
    assert places == [("other", "notes.md", 2), (None, "notes.md", None)]


@pytest.mark.parametrize("padding", [1, 100_000])
def test_a_search_inside_an_applications_tool_is_citable_even_if_its_result_is_offloaded(client, padding):
    steps = call("briefing", query="apples", padding=padding), call("guarded", label="x"), search("plums"), "[1][2]"
    job = client.submit(script(*steps))
    job.deny(pending(job)[0].id)
    assert [citation.text for citation in job.result(60).citations] == [TEXTS["apples"], TEXTS["plums"]]


def test_numbers_that_version_0_1_showed_cite_nothing_and_are_not_used_again():
    fold = Fold()
    fold.passages.show([numbered(*"abc").get(number) for number in (1, 2, 3)])
    fold.apply(ModelReplied(calls=(ToolCall("search_knowledge", {"query": "q", "offset": 1}, "c"),)))
    fold.apply(CallFinished(call_id="c", name="search_knowledge", content="[2] old (line 1, score 1.00)"))
    assert [citation.number for citation in citations_in("[1-6]", fold.passages)] == [1]
    again = fold.passages.show([numbered(*"ab").get(number) for number in (1, 2)])
    assert [passage.number for passage in again] == [1, 7]


def test_agent_run_gives_the_citations_of_a_typed_output():
    class Answer(BaseModel):
        claims: list[str]
        counts: list[int]

    (store := KnowledgeStore("fruit")).add_many(TEXTS)
    prompt = script(search("plums"), search("pears"), '{"claims": ["Green [2]."], "counts": [1]}')
    result = Agent("a", model=FollowsScript(), output_type=Answer).run(prompt, knowledge=store)
    assert result.to_dict()["citations"] == [
        {"number": 2, "collection": "fruit", "key": "pears", "line": 1, "page": None, "text": "Pears are green."}
    ]


def test_a_passage_that_has_left_the_window_is_still_cited(monkeypatch):
    monkeypatch.setenv("AIRWING_CONTEXT_WINDOW", "6000")
    calls = iter(ToolCall("search_knowledge", {"query": f"word{n}"}) for n in range(60))
    model = ScriptedModel(lambda request: next(calls, "[1] [60]") if request.tools else "A summary.")
    with InMemoryClient([Agent("assistant", model=model)]) as client:
        client.knowledge().add_many({f"d{n}": f"word{n} " + "and so on " * 60 for n in range(60)})
        job = client.submit("Go.")
        assert cited(job) == [(1, "d0"), (60, "d59")]
        assert {"masked", "summarised"} <= {event.type for event in job.events()}
