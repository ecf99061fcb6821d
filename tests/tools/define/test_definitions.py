from __future__ import annotations

import enum
import functools
import inspect
import socket
from datetime import date
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel, ConfigDict, Field

from airwing.context import Context
from airwing.records import ConfigError
from airwing.testing.tool_context import tool_context
from airwing.tools import (
    ContextAwareTool,
    ExecutionAwareToolContext,
    FunctionTool,
    HistoryAwareToolContext,
    Tool,
    ToolContext,
    ToolError,
    ToolResult,
    get_planning_tools,
    tool,
)
from airwing.tools.catalog import check_tools

if TYPE_CHECKING:
    from decimal import Decimal


class Size(enum.Enum):
    SMALL = "small"


def subclass(**attributes):
    return type("Mine", (Tool,), {"name": "mine", "execute": lambda self, **given: given, **attributes})()


@pytest.mark.parametrize(
    "docstring",
    [
        "Find it.\n\nArgs:\n    key: What to find.",
        "Find it.\n\nParameters\n----------\nkey : str\n    What to find.",
        "Find it.\n\n:param key: What to find.",
    ],
)
def test_each_docstring_style_describes_the_tool_and_its_arguments(docstring):
    def find(key: str, near: int | None = None) -> Decimal: ...

    find.__doc__ = docstring
    made = FunctionTool(find)
    assert (made.name, made.description) == ("find", "Find it.")
    assert made.parameters == {
        "type": "object",
        "properties": {"key": {"type": "string", "description": "What to find."}, "near": {"type": "integer"}},
        "required": ["key"],
    }


async def test_arguments_arrive_as_the_types_that_were_declared(bench):
    class Order(BaseModel):
        model_config = ConfigDict(strict=True)
        due: date

    seen = []

    @tool
    def place(order: Order, /, size: Size, count: Annotated[int, Field(gt=0)] = 1, note: str = Field("-")):
        seen.append((order.due, size, count, note))

    tools = bench(place)
    await tools.ok("place", order={"due": "2030-01-02"}, size="small")
    assert seen == [(date(2030, 1, 2), Size.SMALL, 1, "-")]
    error = await tools.error("place", order={}, size="huge", count=0, colour="red")
    for fix in ("order.due: Field required", "'small'", "greater than 0", "colour: No such argument"):
        assert fix in error
    assert len(seen) == 1


async def test_a_parameter_may_have_any_name(bench):
    def odd(schema: str, model_config: int, _id: int, context: str, **rest):
        return [schema, model_config, _id, context, rest]

    arguments = {"schema": "s", "model_config": 1, "_id": 2, "context": "c", "more": 3}
    assert await bench(odd).ok("odd", **arguments) == '["s",1,2,"c",{"more":3}]'
    assert await tool(odd).execute(**arguments) == ["s", 1, 2, "c", {"more": 3}]


async def test_a_decorated_function_or_method_stays_callable(bench):
    @tool(name="plus", description="Adds.", timeout=3)
    def add(a: int, b: int = 2) -> int:
        """Its own words."""
        return a + b

    class Shop:
        def __init__(self, stock):
            self.stock = stock

        @tool
        async def count(self, extra: int):
            return self.stock + extra

        def plain(self):
            return self.stock

    assert (add(1), add.__name__, add.__doc__, add.name) == (3, "add", "Its own words.", "plus")
    assert [*inspect.signature(add).parameters] == ["a", "b"]
    assert (await Shop(1).count(1), await Shop.count(Shop(2), 1)) == (2, 3)
    tools = bench(Shop(5).count, Shop(7).plain)
    assert (await tools.ok("count", extra=1), await tools.ok("plain")) == ("6", "7")
    with pytest.raises(ConfigError, match="from an instance"):
        check_tools([Shop.count])


async def test_what_a_partial_fixes_is_hidden_and_cannot_be_overridden(bench):
    def query(connection: socket.socket, sql: str, tenant: str, **rest):
        """Run a query."""
        return [connection, sql, tenant]

    made = tool(functools.partial(query, "db", tenant="ours"))
    assert (made.name, made.description, [*made.parameters["properties"]]) == ("query", "Run a query.", ["sql"])
    assert await bench(made).ok("query", sql="x") == '["db","x","ours"]'
    assert "tenant" in await bench(made).error("query", sql="x", tenant="theirs")


async def test_a_plain_decorator_may_hide_that_a_function_is_async(bench):
    async def fetch(key: str):
        return key

    hidden = functools.wraps(fetch)(lambda *args, **kwargs: fetch(*args, **kwargs))
    assert await bench(hidden).ok("fetch", key="k") == await tool(hidden).execute(key="k") == "k"


def starred(*parts): ...
def unresolved(amount: Decimal): ...
def unschematic(a: int, peer: socket.socket): ...
def late_context(a: int, ctx: ToolContext): ...
def fine(cents: int): ...
def generates():
    yield


@pytest.mark.parametrize(
    ("make", "fix"),
    [
        (lambda: [starred], r"\*parts"),
        (lambda: [unresolved], "'amount' cannot be resolved"),
        (lambda: [unschematic], "'peer' has no JSON Schema"),
        (lambda: [late_context], "first parameter"),
        (lambda: [generates], "generator"),
        (lambda: [lambda: 1], "no name"),
        (lambda: [Tool], "is a class"),
        (lambda: ["fine"], "function or an instance"),
        (lambda: tool(fine), "as a list"),
        (lambda: [get_planning_tools()], "Unpack"),
        (lambda: [fine, tool(fine)], "Two tools"),
        (lambda: [tool(tool(fine))], "already"),
        (lambda: [tool(fine, name="a.b")], "Providers refuse"),
        (lambda: [tool(fine, name="a\n")], "Providers refuse"),
        (lambda: [tool(fine, name="x" * 65)], "Providers refuse"),
        (lambda: [tool(fine, timeout=0)], "timeout"),
        (lambda: [tool(fine, needs_approval="yes")], "True, False"),
        (lambda: [tool(fine, needs_approval=lambda cent: True)], "Did you mean 'cents'"),
        (lambda: [subclass(name=None)], "Set `name`"),
        (lambda: [subclass(parameters=[])], "as a dict"),
        (lambda: [subclass(parameters={"type": "string"})], "object"),
        (lambda: [subclass(parameters={"properties": None})], "no JSON Schema"),
        (lambda: [subclass(parameters={"properties": {"a": {"type": "text"}}})], "no JSON Schema"),
        (lambda: [subclass(parameters={"properties": {"a": {"$ref": "other.json"}}})], "never fetched"),
        (lambda: [subclass(parameters={}, execute=lambda self, args, env=None: 1)], "by name"),
    ],
)
def test_what_cannot_be_a_tool_is_refused_with_the_fix(make, fix):
    with pytest.raises(ConfigError, match=fix):
        check_tools(make())


async def test_a_subclass_is_checked_against_its_own_schema(bench):
    schema = {"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}
    tools = bench(subclass(parameters=schema, execute=lambda self, n: ToolResult(output=n + 1)))
    assert await tools.ok("mine", n=1) == "2"
    assert "n: The value is not of type 'integer'" in await tools.error("mine", n="x" * 1_000)
    assert "n: Field required" in await tools.error("mine")
    assert "m: No such argument" in await tools.error("mine", n=1, m=2)


async def test_a_function_gets_the_level_of_context_that_it_asks_for(bench):
    seen = {}

    def ids(ctx: ToolContext | None):
        ctx.metadata["user"].append(2)
        seen["ids"] = ctx

    def spending(ctx: ExecutionAwareToolContext):
        seen["spending"] = ctx

    @tool(history_aware=True)
    def past(anything, word: str):
        seen["past"] = anything

    tools = bench(ids, spending, past)
    tools.context.add("hello")
    for name, arguments in (("ids", {}), ("spending", {}), ("past", {"word": "w"})):
        await tools.ok(name, **arguments)
    assert [type(ctx) for ctx in seen.values()] == [ToolContext, ExecutionAwareToolContext, HistoryAwareToolContext]
    assert seen["ids"].idempotency_key == "job:c1"
    assert (seen["spending"].steps, seen["spending"].metadata) == (3, {"user": [1]})
    assert [(item.role, item.content) for item in seen["past"].history] == [("user", "hello")]
    assert [*past.parameters["properties"]] == ["word"]


async def test_a_test_context_suits_a_direct_call_and_execute():
    @tool
    def last(ctx: HistoryAwareToolContext):
        return ctx.history[-1].content, ctx.metadata, ctx.steps

    ctx = tool_context(history=["hi"], metadata={"a": 1}, steps=4)
    assert last(ctx) == await last.execute(ctx) == await last.execute(ctx=ctx) == ("hi", {"a": 1}, 4)
    assert ctx.idempotency_key != tool_context().idempotency_key


class Count(ContextAwareTool):
    name = "count"

    def execute(self):
        return ToolResult(output=len(self._context.messages))


async def test_jobs_never_share_a_binding(bench):
    shared = Count()
    one, two = bench(shared), bench(shared)
    one.context.add("hello")
    calls = one.prepare("count"), two.prepare("count")
    assert [(await call.run()).content for call in calls] == ["1", "0"]
    with pytest.raises(ToolError, match="not bound"):
        shared.execute()
    shared.bind_context(Context())
    assert shared.execute().output == 0
