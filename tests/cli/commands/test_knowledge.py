"""Metadata, filters, embedding models and citations on the command line."""

import pytest

from airwing.cli.commands.fields import parse_fields
from airwing.records import InvalidInput
from support.agents import call, script
from support.embedders import TOY, toy  # noqa: F401


@pytest.fixture
def fleet(forking_fleet):
    return forking_fleet


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        (["a=x", "b:=2024", "c:=true", 'd:="2024"'], {"a": "x", "b": 2024, "c": True, "d": "2024"}),
        (["acl=all", 'acl:=["a", 1]', '{"acl": "b", "x": 1}'], {"acl": ["all", "a", 1, "b"], "x": 1}),
        (["zip=01234", "v=1.2.3", "url=http://a?b:=c,d"], {"zip": "01234", "v": "1.2.3", "url": "http://a?b:=c,d"}),
        (["{}"], {}),
        ([], None),
    ],
)
def test_fields_are_text_unless_given_as_json(arguments, fields):
    assert parse_fields(arguments, "--where") == fields


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("year=2024", """year:=2024 for a number, or year:='"2024"' for text"""),
        ("live=True", "live:=true for a boolean"),
        ('acl=["a"]', """acl:='["a"]' for a list"""),
        ("year", "FIELD=TEXT"),
        ("=x", "FIELD=TEXT"),
        ("a:=de", "is not JSON"),
        ("{a: 1}", "is not JSON"),
    ],
)
def test_a_field_that_is_unclear_is_refused_with_the_way_to_write_it(argument, message):
    with pytest.raises(InvalidInput) as refused:
        parse_fields([argument], "--where")
    assert message in str(refused.value)


def test_files_are_read_in_the_encoding_that_is_given(airwing, fleet, tmp_path):
    (tmp_path / "price.txt").write_bytes("£5".encode("cp1252"))
    airwing("ingest", "price.txt", "--encoding", "cp1252")
    assert airwing("grep", "5").out == "price.txt:1:£5\n"
    assert "no encoding 'klingon'" in airwing("ingest", "price.txt", "--encoding", "klingon", code=2).err

    fleet.fork()
    prompt = script(call("read_file", path="price.txt"))
    assert "£5" in airwing("submit", prompt, "-a", "actor", "-f", "price.txt", "--encoding", "cp1252", "--wait").out
    prompt = script(call("search_knowledge", query="price"))
    assert "£5" in airwing("run", prompt, "-a", "actor", "--ingest", "price.txt", "--encoding", "cp1252").out


def test_metadata_goes_from_ingest_to_a_cited_answer(airwing, fleet, tmp_path):
    (tmp_path / "refunds.md").write_text("Refunds take five days.")
    airwing("ingest", "refunds.md", "--metadata", "acl=all", "--metadata", "year:=2024")
    airwing("collections", "add", "default", "board", "Refunds for the board.", "--metadata", "acl=board")
    assert airwing.json("collections", "metadata", "default", "refunds.md") == {"acl": "all", "year": 2024}
    assert 'acl    "board"' in airwing("collections", "metadata", "default", "board").out
    airwing("collections", "metadata", "default", "bored", code=4)
    assert airwing.json("collections", "keys", "default", "--where", "year:=2024") == ["refunds.md"]
    assert [hit["key"] for hit in airwing.json("search", "refunds", "--where", "acl=board")] == ["board"]
    assert airwing("grep", "refunds", "--where", "acl=all").out == "refunds.md:1:Refunds take five days.\n"

    fleet.fork()
    prompt = script(call("search_knowledge", query="refunds"), "Five days [1][2].")
    job = airwing.json("submit", prompt, "-a", "actor", "--knowledge-filter", "acl=all", "--wait")
    assert job["knowledge_filter"] == {"acl": ["all"]} and [c["key"] for c in job["citations"]] == ["refunds.md"]
    source = "[1] refunds.md  line 1 · default"
    printed, shown = airwing("result", job["id"]), airwing("show", job["id"]).out
    assert printed.out == "Five days [1][2].\n" and source in printed.err
    assert source in shown and '{"acl": ["all"]}' in shown
    refused = airwing("run", "Hi.", "--ingest", "refunds.md", "--session", job["session"], code=2)
    assert "would hide all that --ingest reads" in refused.err


def test_a_collections_model_is_set_waited_for_and_missed_aloud(airwing, toy):  # noqa: F811
    airwing("collections", "add", "default", "cars", "The automobile is red.")
    assert airwing("collections", "model", "default").out == "none\n"
    assert "in the background" in airwing("collections", "model", "default", TOY).err
    assert airwing.json("collections", "model", "default", "--wait") == TOY
    assert "cars" in (found := airwing("search", "vehicle")).out and not found.err
    toy.off()
    assert "by words" in airwing("search", "red").err
    assert airwing.json("collections", "model", "default", "none") is None
