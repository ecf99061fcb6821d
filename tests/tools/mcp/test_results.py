"""What a model is shown of an MCP result."""

import asyncio
from base64 import b64encode

import pytest
from mcp import Client, types
from mcp.server.mcpserver import MCPServer

from airwing.tools.mcp.results import result_of


def shown(*content, data=None, is_error=False):
    blocks = [types.TextContent(text=block) if isinstance(block, str) else block for block in content]
    result = result_of(types.CallToolResult(content=blocks, structured_content=data, is_error=is_error))
    assert result.is_error == is_error
    return result.output


@pytest.mark.parametrize("is_error", [False, True])
@pytest.mark.parametrize(
    ("texts", "data", "added"),
    [
        (["Found it."], {"city": "Köln"}, '{"city": "Köln"}'),
        (['{"a": 1}'], {"a": 1, "b": 2}, '{"a": 1, "b": 2}'),
        (['{"a": 1}'], {"a": True}, '{"a": true}'),
        (["3"], {"result": 3, "unit": "kg"}, '{"result": 3, "unit": "kg"}'),
        (["oak"], {"result": ["oak", "elm"]}, '{"result": ["oak", "elm"]}'),
        (["Count:"], 0, "0"),
        (["[" * 5_000], [1], "[1]"),
        ([], {}, "{}"),
        (['{\n "b": "\\u00f6",\n "a": 1\n}'], {"a": 1, "b": "ö"}, None),
        (["Found it.", '{"a":1}'], {"a": 1}, None),
        (['Found:\n```json\n{"a": 1}\n```'], {"a": 1}, None),
        (["[1,2]"], [1, 2], None),
        (["Done."], {}, None),
    ],
)
def test_structured_content_follows_the_text_unless_the_text_holds_it(texts, data, added, is_error):
    assert shown(*texts, data=data, is_error=is_error) == "\n".join([*texts, added] if added else texts)


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [(str, "3", "3"), (int, 3, "3"), (bool, True, "true"), (list[str], ["a", "b"], "a\nb"), (list[int], [1], "1")],
)
def test_what_the_python_sdk_wraps_is_shown_once(kind, value, text):
    server = MCPServer("shop")

    @server.tool()
    def give() -> kind:
        return value

    async def call():
        async with Client(server) as client:
            return await client.call_tool("give", {})

    result = asyncio.run(call())
    assert (result.structured_content, result_of(result).output) == ({"result": value}, text)


def test_a_link_keeps_what_the_server_says_of_it():
    about = {"title": "Sales", "description": "By month", "mime_type": "text/csv", "size": 2048}
    link = types.ResourceLink(name="q1", uri="file:///q1.csv", **about)
    assert shown("See:", link) == "See:\n[A link to q1: file:///q1.csv (Sales; By month; text/csv; 2,048 bytes)]"


@pytest.mark.parametrize(
    ("kind", "data", "text"),
    [
        ("text/csv; charset=utf-8", "ö,1".encode(), "ö,1"),
        ("application/ld+json", b"[1]", "[1]"),
    ],
)
def test_an_embedded_file_in_base64_is_shown_if_it_is_text(kind, data, text):
    held = types.BlobResourceContents(uri="file:///a", mime_type=kind, blob=b64encode(data).decode())
    assert shown(types.EmbeddedResource(resource=held)) == f"[file:///a]\n{text}"


def test_binary_content_becomes_files_whose_names_the_server_cannot_aim():
    def blob(uri, kind=None):
        return types.EmbeddedResource(resource=types.BlobResourceContents(uri=uri, mime_type=kind, blob="//4="))

    content = [
        types.ImageContent(data="data:image/png;base64,//4=", mime_type="image/png"),
        types.AudioContent(data="//\n4", mime_type="audio/wav"),
        blob("file:///reports/..%2F..%2Fq1%20sales.xlsx?signature=x"),
        blob("db://rows/7", "application/pdf"),
        blob("db://rows/8"),
        types.ImageContent(data="A", mime_type="image/png"),
    ]
    result = result_of(types.CallToolResult(content=content))
    assert [file.path for file in result.files] == [".png", ".wav", "-q1 sales.xlsx", ".pdf", ".bin"]
    assert {file.data for file in result.files} == {b"\xff\xfe"} and "not valid base64" in result.output


def test_an_error_with_no_content_still_says_that_the_tool_failed():
    assert shown("", is_error=True) == "The tool failed, and gave no reason."
