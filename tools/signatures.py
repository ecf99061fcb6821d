"""Reads a function as a tool: its JSON Schema, its description, and the check of a model's arguments."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from ..records import ConfigError, ToolError
from .contexts import LEVELS, HistoryAwareToolContext, ToolContext

MAX_PROBLEMS_SHOWN = 5


def bad_arguments(problems: Iterable[tuple[Iterable[object], str]]) -> ToolError:
    """The error for the model, from each problem's place in the arguments and its text."""
    lines = [f"- {'.'.join(map(str, place)) or 'arguments':.80}: {text:.300}" for place, text in problems]
    shown = "\n".join(lines[:MAX_PROBLEMS_SHOWN] + ["- and more"] * (len(lines) > MAX_PROBLEMS_SHOWN))
    return ToolError(f"The tool did not run. Mend these arguments and call it again:\n{shown}")


def innermost(function: Any) -> Any:
    """The function that was written, inside partials, decorators and callable objects."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return innermost(function.func)  # pyright: ignore[reportUnknownMemberType]
    return function if inspect.isroutine(function) else inspect.unwrap(type(function).__call__)


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


class Signature:
    """With `method`, the function's first parameter is its `self`, and is left out."""

    def __init__(self, name: str, function: Any, *, method: bool = False, history_aware: bool = False) -> None:
        self._name, self._written = name, innermost(function)
        if inspect.isgeneratorfunction(self._written) or inspect.isasyncgenfunction(self._written):
            raise self._refusal("it is a generator. Return the whole output instead")
        try:
            parameters = list(inspect.signature(function).parameters.values())[method:]
        except (TypeError, ValueError):
            raise self._refusal("its signature cannot be read. Wrap it in a function of your own") from None
        # What a partial has fixed, such as a connection or a tenant, is not the model's to see or to change.
        fixed: Mapping[str, Any] = function.keywords if isinstance(function, partial) else {}
        parameters = [parameter for parameter in parameters if parameter.name not in fixed]
        self._fixed = set(fixed)
        self.open_ended = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
        self._star = next((p.name for p in parameters if p.kind is Parameter.VAR_POSITIONAL), None)
        self._all = [p for p in parameters if p.kind not in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)]
        if history_aware and not self._all:
            raise self._refusal("with history_aware=True it needs a first parameter, to take the context")
        self.level = HistoryAwareToolContext if history_aware else self._level(self._all[0]) if self._all else None
        self.context_name = self._all[0].name if self.level else None
        self.parameters = {p.name: p for p in self._all if p.name != self.context_name}
        """Those that the model fills in."""

    @cached_property
    def description(self) -> str:
        return (self._docstring.description or "").strip()

    @cached_property
    def schema(self) -> dict[str, Any]:
        try:
            schema = self._model.model_json_schema(schema_generator=_TerseSchema)
        except PydanticUserError as error:
            culprit = next((name for name, p in self.parameters.items() if not _has_schema(self._hint(p))), None)
            raise self._refusal(
                f"{f'the type of {culprit!r}' if culprit else 'a type'} has no JSON Schema. Use JSON types, enums, "
                "dataclasses or pydantic models, and fix other parameters with functools.partial"
            ) from error
        for documented in self._docstring.params:
            if documented.description and documented.arg_name in schema["properties"]:
                schema["properties"][documented.arg_name].setdefault("description", documented.description)
        unsaid = ("title",) if self.open_ended else ("title", "additionalProperties")
        return {key: value for key, value in schema.items() if key not in unsaid}

    def read(self, arguments: str | Mapping[str, Any]) -> dict[str, Any]:
        """The value of each parameter, from JSON text or from Python data. Raises ToolError."""
        try:
            if isinstance(arguments, str):
                parsed, given = self._model.model_validate_json(arguments), json.loads(arguments)
            else:
                parsed, given = self._model.model_validate(arguments), arguments
        except ValidationError as error:
            problems = error.errors(include_url=False, include_input=False)
            raise bad_arguments(
                (p["loc"], self.no_such if p["type"] == "extra_forbidden" and len(p["loc"]) == 1 else p["msg"])
                for p in problems
            ) from None
        values = dict(parsed.model_extra or {})
        if reserved := values.keys() & {*self._fixed, self.context_name}:  # by way of **kwargs
            raise bad_arguments(([name], self.no_such) for name in reserved)
        for field, (name, parameter) in zip(self._model.model_fields, self.parameters.items(), strict=True):
            own_default = parameter.default is not Parameter.empty and not isinstance(parameter.default, FieldInfo)
            values[name] = parameter.default if own_default and name not in given else getattr(parsed, field)
        return values

    @property
    def no_such(self) -> str:
        return f"No such argument. The tool takes: {', '.join(self.parameters) or 'no arguments'}"

    def bind(self, function: Any, values: Mapping[str, Any], context: ToolContext | None) -> Callable[[], Any]:
        named = {**values, self.context_name: context} if self.context_name else dict(values)
        placed = [named.pop(p.name, p.default) for p in self._all if p.kind is Parameter.POSITIONAL_ONLY]
        return lambda: function(*placed, **named)

    @cached_property
    def _docstring(self) -> docstring_parser.Docstring:
        return docstring_parser.parse(inspect.cleandoc(self._written.__doc__ or ""))

    @cached_property
    def _model(self) -> type[BaseModel]:
        if self._star:
            raise self._refusal(
                f"a model names its arguments, so it cannot fill *{self._star}. "
                "Take a list, or if a decorator hides the signature, give it functools.wraps"
            )
        fields: dict[str, Any] = {}
        for number, (name, parameter) in enumerate(self.parameters.items()):
            if self._level(parameter):
                raise self._refusal(f"the context, {name!r}, must be its first parameter")
            # Under an alias, a parameter may have a name that a pydantic field may not: `schema`, `_id`.
            hint: Any = Annotated[self._hint(parameter), Field(alias=name)]
            fields[f"field {number}"] = (hint, ... if parameter.default is Parameter.empty else parameter.default)
        config = ConfigDict(extra="allow" if self.open_ended else "forbid")
        return create_model("Arguments", __config__=config, **fields)

    def _level(self, parameter: Parameter) -> type[ToolContext] | None:
        try:
            hint = self._hint(parameter)
        except ConfigError:  # it may have been imported for type checkers alone
            named = str(parameter.annotation).strip("'\"").removesuffix(" | None").rpartition(".")[2]
            return next((level for level in LEVELS if level.__name__ == named), None)
        options = get_args(hint) if get_origin(hint) in (Union, UnionType, Annotated) else (hint,)
        return next((level for level in LEVELS if level in options), None)

    def _hint(self, parameter: Parameter) -> Any:
        if parameter.annotation is Parameter.empty:
            return Any
        # One at a time, so that a return type that only type checkers import does no harm.
        holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        module: dict[str, Any] = getattr(self._written, "__globals__", {})
        try:
            try:
                return get_type_hints(holder, module, {}, include_extras=True)["hint"]
            except NameError:
                return get_type_hints(holder, module, _enclosing_names(module), include_extras=True)["hint"]
        except Exception as error:
            raise self._refusal(
                f"the type of {parameter.name!r} cannot be resolved ({error}). "
                "Define or import it before the tool, and not under TYPE_CHECKING"
            ) from None

    def _refusal(self, why: str) -> ConfigError:
        return ConfigError(f"{self._name!r} cannot be a tool: {why}.")


def _enclosing_names(module: dict[str, Any]) -> dict[str, Any]:
    """The local names of the module's running functions, where a postponed annotation's type may be defined."""
    names: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals is module:
            names = {**frame.f_locals, **names}
    return names


def _has_schema(hint: Any) -> bool:
    try:
        TypeAdapter(hint).json_schema()
    except PydanticUserError:
        return False
    return True


class _TerseSchema(GenerateJsonSchema):
    """Leaves out what costs tokens in every request and tells a model nothing."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        if schema.get("default", ...) is None and schema["schema"]["type"] == "nullable":
            return self.generate_inner(schema["schema"]["schema"])  # to be optional says as much
        return super().default_schema(schema)
