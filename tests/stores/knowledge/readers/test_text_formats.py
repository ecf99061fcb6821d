import json
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airwing.records.errors import InvalidInput
from airwing.stores.knowledge.readers import extract, read_bytes
from airwing.stores.knowledge.readers.extract import Unreadable
from airwing.stores.knowledge.readers.formats import read_document

WESTERN = "Café “menu” – 5 €\n\nnaïve Größe\n"
RUSSIAN = "Возврат денег занимает пять рабочих дней после того, как мы получили товар на склад.\n"
JAPANESE = "返金は、商品が倉庫に届いてから五営業日以内に行われます。ご不明な点はお問い合わせください。\n"
CHINESE = "我们在收到退回的商品之后，会在五个工作日内为您办理退款。如果有问题，请联系客服。\n"
POLISH = (
    "Zwrot pieniędzy następuje w ciągu pięciu dni, gdy przesyłka dotrze. Każdy może złożyć reklamację, jeśli chce.\n"
)
TABLE = "Columns: name | city | age\nname: Ann | city: Köln, DE | age: 31\nname: Bob | age: 4"


def text_of(name, text):
    return read_document(name, text.encode()).text


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "cp1252"]
)
def test_every_way_to_save_text_reads_the_same(encoding, newline):
    assert read_bytes("A.TXT", WESTERN.replace("\n", newline).encode(encoding)) == WESTERN


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((RUSSIAN, encoding) for encoding in ("cp1251", "koi8_r", "utf-16-le", "utf-16-be")),
        *((JAPANESE, encoding) for encoding in ("cp932", "euc_jp", "utf-16")),
        (CHINESE, "gbk"),
        (POLISH, "cp1250"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy, když přišel večer domů.\n", "cp1250"),
        ("İade işlemi, ürün depoya ulaştığında beş iş günü içinde yapılır.\n", "cp1254"),
        ("Az első működő változat idő előtt elkészült, és a következő héten bővül.\n", "cp1250"),
        ("Õpetaja võib öelda, kõik õpilased sõidavad üle jõe.\n", "cp1252"),
        ("Nom;Statut\nDupont;«\xa0Validé\xa0»\nMartin;«\xa0Refusé\xa0»\n", "cp1252"),
        ("# coding: windows-874\nสวัสดีครับ\n", "cp874"),
        ("São João não é órfão; ações, coração e pão são úteis à população.\n", "cp1252"),
        ("Blåbærsyltetøy på brødskiva er også godt når været er dårlig på øya.\n", "cp1252"),
        ("L’été dernier, où êtes-vous allé ? À Noël, ça coûte très cher, déjà.\n", "cp1252"),
        ("\x1b[32mPASS\x1b[0m Größe\n" * 9, "utf-8"),
    ],
)
def test_legacy_encodings_are_recognised(text, encoding):
    assert read_bytes("a.txt", text.encode(encoding)) == text


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.csv", "a.html", "export.xls"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [("£5", "cp1252"), ("Camões", "latin-1"), (JAPANESE, "utf-16-be"), ("\x1b[1mGröße\x1b[0m", "utf-8")],
    ids=range(4),
)
def test_a_given_encoding_replaces_detection(name, text, encoding):
    assert read_document(name, text.encode(encoding), encoding=encoding).text.strip() == text.strip()
    assert read_bytes(name, text.encode(encoding), encoding=encoding).strip() == text.strip()


@pytest.mark.parametrize(
    ("data", "encoding", "reason"),
    [
        (b"caf\xe9 au lait", "utf-8", "not text in the encoding 'utf-8'.*position 3"),
        (b"\x89PNG\r\n\x1a\n" + bytes(50), "latin-1", "is binary"),
        (b"text", "klingon", "no encoding 'klingon'"),
        (b"text", "base64", "no encoding"),
        (b"text", 8, "no encoding"),
    ],
)
def test_an_encoding_that_does_not_fit_is_refused(data, encoding, reason):
    with pytest.raises(InvalidInput, match=reason):
        read_bytes("a.txt", data, encoding=encoding)


def test_a_log_keeps_its_lines():
    assert read_bytes("a.log", b"\x1b[0mnext\fpage\0\r\n", encoding="ascii") == "\x1b[0mnext page \n"


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("---\ntitle: 'Refunds'\n---\n# Other", "Refunds"),
        ("```\n# comment\n```\n# C#\n", "C#"),
        ("Refunds\n===\n", "Refunds"),
        ("## Part\n", None),
        ("# **My** [`tool`](https://a.example) [![CI](ci.svg)](ci) <img src=a.png>\n", "My tool"),
    ],
)
def test_markdown_stays_as_written_and_gives_its_title(text, title):
    assert read_document("a.MD", text.encode()) == extract.Extract(text, title)


@pytest.mark.parametrize(
    "text",
    [
        'name,city,age\nAnn,"Köln, DE",31\nBob,,4\n',
        "name;city;age\r\nAnn;Köln, DE;31\r\nBob;;4",
        "name\tcity\tage\nAnn\tKöln, DE\t31\nBob\t\t4\n",
        "```csv\nname;city;age\nAnn;Köln, DE;31\nBob;;4\n```\n",
        "\ufeffsep=|\nname|city|age\nAnn|Köln, DE|31\nBob||4\n",
        '\n,,,,\n,name, city ,age,\n\n,Ann, "Köln,\nDE",31,\n,,,,\n,Bob,,4\n\n',
    ],
)
def test_every_way_to_save_a_table_reads_the_same(text):
    assert text_of("a.CSV", text) == TABLE


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Staff;;\nDate;2024-01-02;\n\nname;city;age\nAnn;Köln, DE;31\nBob;;4", f"Staff\nDate | 2024-01-02\n{TABLE}"),
        ("Ann,31\nBob,4", "Ann | 31\nBob | 4"),
        ("a,b", "a | b"),
        ("a,b\n1,2,extra\n3,4", "Columns: a | b\na: 1 | b: 2 | extra\na: 3 | b: 4"),
        ('a,b\n"open,2\nx,3', 'Columns: a | b\na: "open | b: 2\na: x | b: 3'),
        ("a,b\nx,1\n\nid,sum\ny,2", "Columns: a | b\na: x | b: 1\nColumns: id | sum\nid: y | sum: 2"),
        ("site,2023,2024\nx,1,2", "Columns: site | 2023 | 2024\nsite: x | 2023: 1 | 2024: 2"),
    ],
)
def test_untidy_tables_keep_their_meaning(text, expected):
    assert text_of("a.csv", text) == expected


@given(st.lists(st.lists(st.sampled_from(["", "word", "1"]), max_size=5), max_size=8))
def test_no_cell_is_lost_whatever_the_tables_shape(shape):
    rows = [[cell and f"{cell}{r}{c}" for c, cell in enumerate(row)] for r, row in enumerate([*shape, ["end"]])]
    text = text_of("a.csv", "\n".join(map(",".join, rows)))
    assert all(cell in text for row in rows for cell in row)


def test_json_reads_the_same_however_it_was_laid_out():
    data = {"title": "Café", "shop": {"tags": ["a", None]}, "orders": [{"id": 1, "to": {"city": "Köln"}}]}
    expected = extract.Extract("title: Café\nshop.tags: [a, null]\norders[0] id: 1 | to.city: Köln", "Café")
    for text in (json.dumps(data), json.dumps(data, indent=2, ensure_ascii=False), json.dumps(data)[:-1] + ",}"):
        assert read_document("a.json", text.encode()) == expected


def test_json_loses_no_digit_key_comment_or_line():
    assert text_of("a.json", '{"a": 1.10, "a": 1e999, "b": "\\f\\ud800"}') == "a: 1.10\na: 1e999\nb:  \ufffd"
    assert text_of("a.json", '{"a": "//x"} // why') == '{"a": "//x"} // why'
    assert text_of("a.jsonl", '{"a": "x\\ny", "b": 2}\n\n{"a": 3}\n{"a": "cu') == 'a: x y | b: 2\n\na: 3\n{"a": "cu'


@pytest.mark.parametrize(("name", "text"), [("a.csv", "a;b\n\n1;2\n"), ("a.json", '{\n"broken": ')])
def test_a_jobs_data_files_stay_as_written(name, text):
    assert read_bytes(name, text.encode("utf-16")) == text


def test_html_keeps_its_structure_and_drops_what_is_unseen():
    page = """<title>Help &amp; FAQ</title><style>p {}</style><script src="a"/><h1>Re<b>funds</b></h1>
    <p>Five
    days,<br>see <a href="https://example.com/x">terms</a>.<script>track()</script><!-- no -->
    <ol start=3><li>Ask<ul><li>nicely</ul><li>Wait</ol><pre>if a:\n  b</pre>
    <table><tr><th rowspan=2>Site<th colspan=2>Sales<tr><th>Q1<th>Q2
    <tr><td rowspan=2>Oslo<td>1<td>2<tr><td>3<td>4</table>"""
    assert read_document("a.HTM", page.encode()) == extract.Extract(
        "# Refunds\n\nFive days,\nsee terms.\n\n3. Ask\n   - nicely\n4. Wait\n\n"
        "```\nif a:\n  b\n```\n\nColumns: Site | Sales Q1 | Sales Q2\n"
        "Site: Oslo | Sales Q1: 1 | Sales Q2: 2\nSite: Oslo | Sales Q1: 3 | Sales Q2: 4",
        "Help & FAQ",
    )


@pytest.mark.parametrize("tag", ["<div>", "<font>", "<ul><li>", "<table><tr><td>"])
def test_html_with_unclosed_tags_keeps_its_text(tag):
    assert text_of("a.html", tag * 1000 + "deep").endswith("deep")


REFUSED = [
    ("a.txt", b"", "empty"),
    ("a.txt", b"\xef\xbb\xbf\r\n", "empty"),
    ("a.html", b"<script>app()</script>", "no text"),
    ("a.txt", random.Random(1).randbytes(2000), "binary"),
    ("a.txt", b"\xff\xfe" + random.Random(1).randbytes(2000), "binary"),
    ("a.md", b"\x89PNG\r\n\x1a\n", "binary"),
    ("a.json", b'{"a": [1,\n2', "line 2"),
    ("a.json", b"[" * 100_000, "nested"),
    ("a.json", b"[" * 300 + b"]" * 300, "nested"),
    ("a.html", b"<div>" * 100_000, "nested"),
    ("a.html", b"<table><tr>" + b"<td colspan=1000>x" * 99, "too large"),
]


@pytest.mark.parametrize(("name", "data", "reason"), REFUSED, ids=[case[2] for case in REFUSED])
def test_refusals_give_the_reason(name, data, reason):
    with pytest.raises(Unreadable, match=reason):
        read_document(name, data)


def test_a_small_file_cannot_unfold_without_bound(monkeypatch):
    monkeypatch.setattr(extract, "MAX_TEXT_CHARS", 10_000)
    with pytest.raises(Unreadable, match="too large"):
        text_of("a.csv", f"{'a' * 150},b\n" + "1,2\n" * 100)


def test_a_missing_library_names_the_extra(monkeypatch, in_process):
    monkeypatch.delitem(sys.modules, "airwing.stores.knowledge.readers.rtf", raising=False)
    monkeypatch.setitem(sys.modules, "striprtf", None)
    with pytest.raises(InvalidInput, match=r"'a.rtf' needs striprtf.*\.\[documents\]"):
        read_bytes("a.rtf", rb"{\rtf1 text}")


def test_reading_text_loads_no_formats_library():
    code = "import sys, airwing.stores.knowledge.readers as r; r.read_bytes('a.md', b'x'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pypdf", "mammoth", "openpyxl", "selectolax", "pptx", "python_calamine"} & set(loaded)


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<pre><div>alpha one</div><div>beta</div></pre>", "```\nalpha one\nbeta\n```"),
        ("<pre><div>alpha\n</div><div>beta</div></pre>", "```\nalpha\nbeta\n```"),
        ("<p>東京都の天\n  気予報</p>", "東京都の天気予報"),
        ('<p>Berlin<sup><a href="#f">a</a></sup>, 2<sup>nd</sup>, 10<sup>3</sup></p>', "Berlin a, 2nd, 10^3"),
        ("<p># a comment</p>", "    # a comment"),
        ("<script>" + "for(;i<n ;) a>b;" * 6_000 + "</script>Flat", "Flat"),
        ("<table>" + "<tr><td><font size=2>1</td>" * 6_000 + "</table>", "\n".join("1" * 6_000)),
    ],
    ids=range(7),
)
def test_html_keeps_the_borders_of_words_and_takes_no_flat_page_for_a_deep_one(markup, text):
    assert text_of("a.html", markup) == text


def test_a_row_with_an_address_is_no_header():
    assert text_of("a.csv", "Name,Email,\nAnn,a@x.example,vip\nBob,b@x.example,new\n").splitlines()[1:] == [
        "Name: Ann | Email: a@x.example | vip",
        "Name: Bob | Email: b@x.example | new",
    ]


@pytest.mark.parametrize(("name", "text"), [("__init__.py", ""), ("a.txt", "\n"), ("a.html", "<script>go()</script>")])
def test_a_file_with_no_text_is_given_to_a_job_and_is_not_ingested(name, text):
    assert read_bytes(name, text.encode()) == text
    with pytest.raises(Unreadable, match="is empty"):
        read_document(name, text.encode())


def test_a_notebooks_escapes_are_undone():
    assert "b\nc" in text_of("a.ipynb", json.dumps({"source": "a b\nc"}))
