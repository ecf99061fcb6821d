"""`edit_file` changes one match, and no other byte."""

import codecs
import random

import pytest

from airwing.tools import tool
from support.sample_files import image, workbook

FRENCH = "Le café est à côté de l'hôtel.\r\nPrix: 12 €\r\nÀ bientôt, chère amie.\r\n"


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (b"\xff\xfe", "utf-16-le"),
        (b"\xfe\xff", "utf-16-be"),
        (b"", "cp1252"),
    ],
)
async def test_the_encoding_the_mark_and_the_line_ends_stay(bench, mark, encoding):
    workspace = (bench := bench()).context.workspace
    workspace.write("a.txt", mark + FRENCH.encode(encoding))
    assert "at line 2 (version 2" in await bench.ok("edit_file", path="a.txt", old="12 €\nÀ", new="14 €\nNet\nÀ")
    await bench.ok("edit_file", path="a.txt", old="Le café", new="Le thé")
    edited = FRENCH.replace("12 €", "14 €\r\nNet").replace("café", "thé")
    assert workspace.read_bytes("a.txt") == mark + edited.encode(encoding)
    assert workspace.read("a.txt") == edited.replace("\r\n", "\n")


async def test_mixed_line_ends_outside_the_match_stay(bench):
    workspace, rng = (bench := bench()).context.workspace, random.Random(1)
    for _ in range(30):
        lines = [f"<{n}é>" + rng.choice(["\r\n", "\n", "\r", "\r\r\n", "\n\n"]) for n in range(8)]
        source, word = rng.choice(["", "\ufeff"]) + "".join(lines), f"<{rng.randrange(8)}é>"
        workspace.write("a.txt", source.encode())
        await bench.ok("edit_file", path="a.txt", old=word, new="new")
        assert workspace.read_bytes("a.txt") == source.replace(word, "new").encode()


@pytest.mark.parametrize(
    ("content", "old", "new", "error"),
    [
        ("a\nb\n", "c", "d", "Read the file again"),
        ("x = 1\ny = 2\nx = 1\n", "x = 1", "", "matches 2 times in 'a' (line 1, 3)"),
        ("aaa", "aa", "b", "matches 2 times"),
        ("a\n" * 99, "a", "b", "more than 5"),
        (
            "a\nif x:\n\treturn  1\n",
            "if x:\n    return 1",
            "",
            'line 2 differs only in spaces, tabs or line breaks: "if x:\\n\\treturn  1"',
        ),
        ("a\r\nb\r\n", "a\nb", "c", 'Its lines end in "\\r\\n"'),
        (b"a\r\nb\r\n", "a\r\nb", "c", 'Use "\\n"'),
        ("a", "", "b", "old is empty"),
        ("a", "a", "a", "the same"),
        (image(), "image", "b", "has no text"),
        (workbook(), "kettle", "pot", "was extracted"),
        (b"<html><p>Hello <b>you</b></p></html>", "Hello", "Bye", "was extracted"),
        (FRENCH.encode("cp1252"), "café", "кофе", "has no 'к'"),
    ],
    ids=lambda value: ascii(value)[:12],
)
async def test_a_refusal_says_what_to_do_and_changes_nothing(bench, content, old, new, error):
    workspace, path = (bench := bench()).context.workspace, "a.html" if content[:6] == b"<html>" else "a"
    workspace.write(path, content)
    assert error in await bench.error("edit_file", path=path, old=old, new=new)
    assert workspace.files()[0].version == 1


async def test_an_approval_for_write_file_covers_it_but_not_a_users_tool_of_that_name(bench):
    @tool
    def edit_file(path: str, old: str, new: str) -> str:
        """The application's own."""
        return "mine"

    arguments = {"path": "a", "old": "b", "new": "c"}
    assert not await bench().prepare("edit_file", **arguments).needs_approval()
    assert await bench(needs_approval=("write_file",)).prepare("edit_file", **arguments).needs_approval()
    own = bench(edit_file, needs_approval=("write_file",))
    assert not await own.prepare("edit_file", **arguments).needs_approval()
    assert await own.ok("edit_file", **arguments) == "mine"
