"""`search_tools`, and the ways to defer a tool."""

import json

import pytest

from airwing.config.settings import load_settings
from airwing.records import ConfigError
from airwing.tools import FunctionTool, Tool, groups, register_tool_group, tool
from airwing.tools.builtin import tool_index
from airwing.tools.run.toolset import ToolSet


def deferred(name, description, **properties):
    class Made(Tool):
        def execute(self, **arguments):
            return name

    made = Made()
    made.name, made.description, made.deferred = name, description, True
    made.parameters = {"type": "object", "properties": properties}
    return made


TOOLS = [
    deferred("mail__send", "Sends an email."),
    deferred("mail__search", "Looks through the inbox."),
    deferred("chat__send", "Posts a message to a channel."),
    deferred("getUserProfile", ""),
    deferred("convert", "Changes units.", to={"enum": ["celsius", "kelvin"]}, zip={"description": "A postal code"}),
    deferred("it", "Does the thing."),
    *(deferred(f"file_{n}", "Searches for a file and sends it.") for n in range(8)),
]


def found(text):
    return [line[3:] for line in text.splitlines() if line.startswith("## ")]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("sending emails", ["mail__send"]),
        ("user profile", ["getUserProfile"]),
        ("kelvin", ["convert"]),
        ("postal codes", ["convert"]),
        ("it", ["it"]),
        ("send", ["mail__send", "chat__send"]),
        ("post it to a channel", ["chat__send"]),
        ("I need `file_7` to send an email", ["file_7"]),
        ("select:file_3,getUserProfile", ["file_3", "getUserProfile"]),
    ],
)
async def test_a_search_ranks_names_descriptions_and_parameters_and_puts_a_named_tool_first(bench, query, first):
    names = found(await bench(*TOOLS).page("search_tools", query=query))
    assert names[: len(first)] == first and len(names) <= 5


async def test_every_exact_name_finds_its_tool_and_a_list_of_names_finds_just_those(bench):
    tools = bench(*TOOLS, deferred("File_1", "Another."), deferred("_", "Odd."))
    for name in [*(each.name for each in TOOLS), "File_1", "_"]:
        assert found(await tools.page("search_tools", query=name))[0] == name
    names = [f"file_{n}" for n in range(2, 8)]
    assert found(await tools.page("search_tools", query=", ".join(names))) == names
    assert "in your list of tools already" in await tools.page("search_tools", query="add_todo")


@pytest.mark.parametrize("query", ["zebra", "type object properties", '" NOT (*', "\0", "é" * 100_000])
async def test_a_miss_says_how_to_list_the_tools(bench, query):
    tools = bench(*TOOLS)
    assert "empty query" in await tools.page("search_tools", query=query)
    assert (await tools.page("search_tools", query=" ")).split() == [each.name for each in TOOLS]


async def test_schemas_are_never_cut_but_left_for_another_search_or_paged(bench):
    tools = [deferred(f"big_{n}", "Paints a wall. " * 150) for n in range(3)]
    huge = deferred("huge_one", "Huge.", **{f"field_{n}": {"description": "It is so. " * 9} for n in range(99)})
    small = bench(*tools, huge, working_tokens=4_000)
    text = await small.page("search_tools", query="paint")
    assert len(found(text)) == 1 and all(each.name in text for each in tools)
    assert small.context.state["found_tools"]["names"] == found(text)
    pages = await small.pages("search_tools", query="huge_one")
    assert (
        len(pages) > 1 and json.loads("".join(pages).partition("Parameters: ")[2].partition("\n")[0]) == huge.parameters
    )


async def test_the_index_is_built_at_the_first_search_and_shared_until_a_tool_changes(bench):
    tool_index._index.cache_clear()
    await bench(*TOOLS).ok("search_tools", query="mail__send")
    assert tool_index._index.cache_info().misses == 0
    for description in ("Feeds a cat.", "Feeds a cat.", "Feeds a dog."):
        text = await bench(*TOOLS, deferred("feed", description)).ok("search_tools", query="dog")
    assert (found(text), tool_index._index.cache_info().misses) == (["feed"], 2)


def test_the_instructions_name_few_tools_and_give_the_topics_of_many():
    assert "- mail__{send, search}\n" in ToolSet(TOOLS, []).instructions()[0]
    many = [deferred(f"crm__update_customer_record_{n}", "Updates.") for n in range(500)]
    [text] = ToolSet([*many, *TOOLS[:2]], []).instructions()
    assert text.endswith("- 500 crm__* tools, on: update, customer, record\n- mail__{send, search}")


async def test_the_users_own_tools_keep_their_names(bench):
    tools = bench(*TOOLS, tool(lambda: "mine", name="search_tools"), deferred("call_tool", "Phones a toolmaker."))
    assert [await tools.ok(name) for name in ("search_tools", "call_tool")] == ["mine", "call_tool"]
    assert "call_tool_2(name, arguments)" in await tools.ok("search_tools_2", query="toolmaker")
    assert "with search_tools_2, and then run it with call_tool_2" in tools.box.toolset.instructions()[0]


def test_each_way_to_define_a_tool_can_defer_it_and_nothing_is_bound_without_one(monkeypatch):
    class Classy(Tool):
        name, deferred = "classy", True

        def execute(self): ...

    class Older(Classy):
        name, deferred = "older", ("an attribute of its own",)

    class Shop:
        @tool(deferred=True)
        def method(self): ...

    monkeypatch.setattr(groups, "_registered", {})
    shared = tool(lambda: None, name="shared")
    register_tool_group("extras", lambda: [shared], deferred=True)
    tools = ToolSet([Classy(), Shop().method, FunctionTool(lambda: None, name="plain", deferred=True)], ["extras"])
    assert list(tools.deferred) == ["classy", "method", "plain", "shared"]
    assert [spec.name for spec in tools.specs] == ["search_tools", "call_tool"]
    plain = ToolSet([shared, Older()], [])
    assert ([spec.name for spec in plain.specs], plain.instructions()) == (["shared", "older"], [])
    with pytest.raises(ConfigError, match="`deferred` must be a bool"):
        tool(lambda: None, name="bad", deferred="no")


@pytest.mark.parametrize(
    ("given", "read"),
    [("true", "*"), ("1", "*"), ("True ", "*"), ("*", "*"), ("false", ""), ("0", ""), ("", ""), ("a, b", "ab")],
)
def test_a_servers_deferred_setting_is_a_flag_or_names(monkeypatch, given, read):
    monkeypatch.setenv("AIRWING_MCP__SHOP__COMMAND", "shop")
    monkeypatch.setenv("AIRWING_MCP__SHOP__DEFERRED", given)
    assert load_settings().mcp["shop"].deferred == tuple(read)
