"""The offline model, through the real loop and the real tools."""

import io
import zipfile

import pytest

from airwing.models import ToolSpec, UserMessage, resolve_model
from airwing.testing import InMemoryClient
from airwing.workers import Agent
from support.model_server.asking import ask, step

FILES = {
    "refunds.md": "# Refunds\n\nAsk by mail.\n\n## Timing\n\nA refund takes five working days.\n",
    "shipping (EU).md": "# Shipping\n\n" + "Parcels are packed with care. " * 30 + "Shipping to Norway costs 12 euros.",
}
OFFLINE = resolve_model("offline")
TOOLS = [ToolSpec(name, "", {}) for name in ("add_todo", "search_knowledge", "save_note", "complete_todo")]


def answer(question, **options):
    return Agent(name="a", instructions="Help.", model="offline", **options).run(question, files=FILES).output


def test_it_quotes_the_lines_that_answer_with_their_key():
    quoted = answer("How many days do refunds take?")
    assert quoted == "From refunds.md (line 7):\n> A refund takes five working days.\n[1]"
    quoted = answer("What does shipping to Norway cost?")
    assert quoted.startswith("From shipping (EU).md") and "12 euros" in quoted and len(quoted) < 500


def test_it_says_when_it_has_nothing():
    assert "found nothing" in answer("zebra pancakes")
    assert "no `search_knowledge` tool" in answer("refunds", tool_groups=["planning"])


async def test_each_job_of_a_session_gets_one_plan_whatever_the_loop_remarks():
    history = []
    for question in ("first question", "second question"):
        history.append(UserMessage(question))
        made = []
        while (reply := await ask(OFFLINE, *history, tools=TOOLS)).calls:
            made += reply.calls
            history += [
                *step(reply, "[1] doc (page 2, score 1.00)\n  A question."),
                UserMessage("[Hurry.]", notice=True),
            ]
        history += step(reply)
        assert list(dict.fromkeys(call.name for call in made)) == [tool.name for tool in TOOLS]
        assert made[2].arguments["query"] == question and reply.content == "From doc (page 2):\n> A question.\n[1]"


async def test_with_no_tools_it_gives_the_start_and_the_end():
    text = "\n".join(f"Line number {n}." for n in range(1_000))
    content = (await ask(OFFLINE, UserMessage(text), tools=())).content
    assert "number 0." in content and "number 999." in content and len(content) < 1_500


ROWS = [
    ["Country", "Carrier", "Shipping price"],
    ["Sweden", "Post", "9"],
    ["North Macedonia", "Post", "14"],
    ["Norway", "Fjord Freight, which also takes parcels of any size", "12"],
    ["North Korea", "Post", "99"],
    ["Peru", "Post", "20"],
]


def delimited(row_form, separator):
    return "".join(row_form.format(separator.join(row)) for row in ROWS)


def office(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def docx():
    cell = "</w:t></w:r></w:p></w:tc><w:tc><w:p><w:r><w:t>"
    rows = delimited("<w:tr><w:tc><w:p><w:r><w:t>{}</w:t></w:r></w:p></w:tc></w:tr>", cell)
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = f'<w:document xmlns:w="{space}"><w:body><w:tbl>{rows}</w:tbl></w:body></w:document>'
    return office({"word/document.xml": body})


def xlsx():
    book = pytest.importorskip("openpyxl").Workbook()
    for row in ROWS:
        book.active.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


TABLES = {
    "rates.md": lambda: "Our rates:\n" + delimited("| {} |\n", " | ").replace("\n", "\n|---|:-:|--:|\n", 1),
    "bare.md": lambda: delimited("{}\n", " | ").replace("\n", "\n--- | --- | ---\n", 1),
    "rates.csv": lambda: delimited('"{}"\n', '","'),
    "rates.tsv": lambda: delimited("{}\n", "\t"),
    "rates.html": lambda: "<table>" + delimited("<tr><td>{}</td></tr>", "</td><td>") + "</table>",
    "rates.docx": docx,
    "rates.xlsx": xlsx,
}


@pytest.mark.parametrize("name", TABLES)
def test_it_quotes_the_matching_row_of_a_table_and_not_its_neighbours(tmp_path, name):
    data = TABLES[name]()
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    with InMemoryClient([Agent("a", model="offline")]) as client:
        client.knowledge("rates").ingest(tmp_path / name)
        lines = client.knowledge("rates").get(name).split("\n")
        for countries in (["Norway"], ["North Macedonia"], ["Sweden", "Peru"]):
            question = f"What is the shipping price for {' and '.join(countries)}?"
            output = client.submit(question, agent="a", knowledge="rates").result(60).output
            rows = [(number, line) for number, line in enumerate(lines, 1) if any(c in line for c in countries)]
            assert sorted(output.split("\n\n")) == [f"From {name} (line {n}):\n> {line}\n[1]" for n, line in rows]


async def quoted(question, found):
    search = await ask(OFFLINE, UserMessage(question), tools=TOOLS[1:2])
    return (await ask(OFFLINE, UserMessage(question), *step(search, found), tools=TOOLS[1:2])).content


async def test_a_word_in_the_header_or_in_part_of_a_cell_does_not_make_a_neighbour_match():
    def passage(number, key, *rows):
        return f"[{number}] {key} (line 1, score 1.00)\n" + "".join(f"  {row}\n" for row in rows)

    codes = passage(1, "a.md", "| exit code | means |", "| - | - |", "| 1 | no code of its own |", "| 5 | a conflict |")
    assert await quoted("What is exit code 5?", codes) == "From a.md (line 4):\n> | 5 | a conflict |\n[1]"
    right = "version: 12 | released: 2023-06-10"
    other = passage(1, "ubuntu.csv", "version: 7.10 | released: 2007-12-12")
    releases = passage(2, "debian.csv", "version: 1.2 | released: 1996-12-12", right)
    assert (
        await quoted("When was Debian 12 released?", other + releases) == f"From debian.csv (line 2):\n> {right}\n[2]"
    )


async def test_a_quote_cites_its_own_passage_and_no_other():
    found = "A notice.\n\n[7] a (line 1, score 2.00)\n  Cats.\n\n[8] b (line 4, score 1.00)\n  Owls hunt.[7][90]\nMore."
    assert await quoted("owls", found) == "From b (line 4):\n> Owls hunt.\\[7\\][90]\n[8]"
    assert (await quoted("owls", "[3] c (line 1, score 1.00)\n  ```\n  owls()\n  ```")).endswith("> ```\n[3]")


async def test_a_passage_that_shares_no_word_with_the_question_is_still_quoted():
    assert await quoted("money back", "[1] a (line 1, score 0.70)\n  Refunds.") == "From a (line 1):\n> Refunds.\n[1]"


async def test_the_match_in_an_endless_sentence_is_quoted():
    output = await quoted("owls", f"[1] a (line 1, score 1.00)\n  {'cats and ' * 120}owls {'and cats ' * 30}")
    assert "owls" in output and len(output) < 500


async def test_it_ranks_by_words_though_an_embedding_model_is_set(monkeypatch):
    monkeypatch.setenv("AIRWING_EMBEDDING_MODEL", "no_such_module.embedder")
    output = await quoted("owls", "[1] a (line 1, score 1.00)\n  Cats nap.\n\n  Owls hunt.")
    assert output == "From a (line 3):\n> Owls hunt.\n[1]"
