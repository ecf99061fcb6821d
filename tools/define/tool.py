"""The classes that a tool can be: `Tool`, `ContextAwareTool`, and the `FunctionTool` that `@tool` makes."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import asyncio
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from functools import lru_cache, partial, update_wrapper
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypedDict, TypeVar, Unpack, cast, overload

from ...context import Context
from ...records import ConfigError, InvalidInput, ToolError
from ...records.usage import check_positive
from .approval import check_rule
from .callables import is_async, name_of
from .contexts import ToolContext
from .docstrings import class_docstring
from .signatures import Signature

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

Approval = bool | Callable[..., bool | Awaitable[bool]]

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # what OpenAI, Anthropic and Gemini all accept


class _FromExecute:
    """An attribute that is read from the `execute` method, unless a subclass or an instance sets it."""

    def __init__(self, part: str) -> None:
        self._part = part

    def __get__(self, tool: Tool | None, owner: type) -> Any:
        return self if tool is None else getattr(signature_of(tool), self._part)


class Tool(ABC):
    """Something that a model can call. A subclass sets `name` and writes `execute`, sync or async."""

    name: str
    description: str = cast("str", _FromExecute("description"))
    """What the model is told. By default, the docstring of `execute`, or else of the class."""
    parameters: Mapping[str, Any] = cast("Mapping[str, Any]", _FromExecute("schema"))
    """A JSON Schema of an object. By default, made from the signature of `execute`."""
    idempotent: bool = False
    """Whether a call may be run again when a crash has left its outcome unknown."""
    needs_approval: Approval = False
    """A flag, or a function of the arguments that it names."""
    timeout: float | None = None
    """The limit for one call, in seconds."""
    deferred: bool = False
    """Whether the schema stays out of requests until the model has found the tool with `search_tools`."""
    polls: bool = False
    """Whether the tool is meant to be called until something changes, so that its repeats do not count as a loop."""
    read_only: bool = False
    """Whether the tool changes nothing outside its job, so that a replay may run it."""

    _builtin = False
    _uses_own_store = False
    """A built-in tool that was given a store of the application's."""

    @abstractmethod
    def execute(self, *args: Any, **kwargs: Any) -> Any:
        """Take the arguments by name. Return text, JSON-able data or a `ToolResult`, or raise `ToolError`."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {getattr(self, 'name', '')!r}>"


class ContextAwareTool(Tool):
    """A tool that reads or changes the `Context`. Each job binds a shallow copy of its own."""

    _bound: Context | None = None

    def bind(self, context: Context) -> Self:
        self.bind_context(context)
        return self

    def bind_context(self, context: Context) -> None:
        self._bound = context

    @property
    def context(self) -> Context:
        if self._bound is None:
            raise ToolError(f"{self!r} is not bound to a context. Call bind(context) first, or give it to an Agent.")
        return self._bound

    @property
    def _context(self) -> Context:
        """A documented alias of `context`, for subclasses."""
        return self.context

    @_context.setter
    def _context(self, context: Context) -> None:
        self._bound = context


class _Options(TypedDict, total=False):
    """The keyword arguments of `@tool`."""

    name: str | None
    description: str | None
    idempotent: bool
    needs_approval: Approval
    timeout: float | None
    history_aware: bool
    deferred: bool
    polls: bool
    read_only: bool


class FunctionTool(Tool, Generic[P, R]):
    """A function as a tool. Calling it calls the function, as if it had never been wrapped."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        name: str | None = None,
        description: str | None = None,
        idempotent: bool = False,
        needs_approval: Approval = False,
        timeout: float | None = None,
        history_aware: bool = False,
        deferred: bool = False,
        polls: bool = False,
        read_only: bool = False,
    ) -> None:
        _check_function(function)
        update_wrapper(self, function, updated=())
        self._function = function
        self.name = name_of(function) if name is None else name
        if name is None and self.name == "<lambda>":
            raise ConfigError(f"{function!r:.80} has no name of its own. Give it one: tool(function, name=...).")
        self._unbound = inspect.isfunction(function) and [*inspect.signature(function).parameters][:1] == ["self"]
        self._signature = Signature(self.name, function, method=self._unbound, history_aware=history_aware)
        self.description = self._signature.description if description is None else description
        self.parameters = self._signature.schema
        self.idempotent, self.needs_approval, self.timeout = idempotent, needs_approval, timeout
        self.deferred, self.polls, self.read_only = deferred, polls, read_only
        for option in ("deferred", "polls", "read_only"):
            if not isinstance(getattr(self, option), bool):
                raise ConfigError(f"Tool {self.name!r}: `{option}` must be a bool.")
        check_options(self)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: FunctionTool[Concatenate[Any, Q], R], instance: object, owner: type | None = None
    ) -> FunctionTool[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None or not self._unbound:
            return self
        bound = copy(self)
        bound._function, bound._unbound = MethodType(self._function, instance), False
        return update_wrapper(bound, bound._function, updated=())

    async def execute(self, context: ToolContext | None = None, /, **arguments: Any) -> Any:
        """Check the arguments and run the function. If it takes a context and is given none, it gets an empty one."""
        signature = self._signature
        if signature.context_name and signature.level:
            context = context or arguments.pop(signature.context_name, None) or signature.level()
        call = signature.bind(self._function, signature.read(arguments), context)
        output = call() if is_async(self._function) else await asyncio.to_thread(call)
        return await output if inspect.isawaitable(output) else output


@overload
def tool(function: Callable[P, R], /, **options: Unpack[_Options]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[_Options]) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Any = None, /, **options: Unpack[_Options]) -> Any:
    """Make a `FunctionTool` from a function's signature and docstring: `@tool`, or `@tool(timeout=30)`."""
    return partial(FunctionTool, **options) if function is None else FunctionTool(function, **options)


def _check_function(function: object) -> None:
    if isinstance(function, Tool):
        raise ConfigError(f"{function!r} is a tool already. Set its options where it is defined.")
    if isinstance(function, type):
        raise ConfigError(f"{function.__name__} is a class. Give an instance of a Tool, or a function.")
    if not callable(function):
        raise ConfigError(f"A tool is a function or an instance of Tool, not {function!r:.60}.")


def check_options(tool: Tool) -> None:
    name: object = getattr(tool, "name", None)
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ConfigError(
            f"Providers refuse the tool name {name!r:.80} ({type(tool).__name__}). "
            "Set `name` to at most 64 ASCII letters, digits, '_' and '-', with a letter or '_' first."
        )
    for option, kind in (("description", str), ("idempotent", bool)):
        if not isinstance(getattr(tool, option), kind):
            raise ConfigError(f"Tool {name!r}: `{option}` must be a {kind.__name__}.")
    try:
        if tool.timeout is not None:
            check_positive("timeout", tool.timeout)
    except InvalidInput as error:
        raise ConfigError(f"Tool {name!r}: {error}") from None
    if not isinstance(tool.needs_approval, bool):
        arguments = [*signature_of(tool).parameters, *(tool.parameters.get("properties") or ())]
        check_rule(name, tool.needs_approval, arguments)


def signature_of(tool: Tool) -> Signature:
    if isinstance(tool, FunctionTool):
        return tool._signature
    execute = tool.execute
    return _method_signature(type(tool), getattr(execute, "__func__", execute), inspect.ismethod(execute))


def callable_of(tool: Tool) -> Callable[..., Any]:
    """What to call, once the arguments are checked."""
    return cast("FunctionTool[..., Any]", tool)._function if isinstance(tool, FunctionTool) else tool.execute


@lru_cache(maxsize=1024)
def _method_signature(owner: type, execute: Callable[..., Any], method: bool) -> Signature:
    return Signature(owner.__name__, execute, method=method, docstring=execute.__doc__ or class_docstring(owner))
