"""Reads a function as a tool: its JSON Schema, its description, and the check of a model's arguments."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from inspect import Parameter
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError

from ...records import ConfigError, ToolError
from .callables import VARIADIC, docstring_of, layers, open_parameters
from .coercion import Coercer
from .contexts import LEVELS, HistoryAwareToolContext, ToolContext
from .dialects import Node, as_list, as_node, upgrade
from .docstrings import annotation_notes, class_docstring, field_notes, join_texts, split_docstring

MAX_PROBLEMS_SHOWN = 5


def arguments_error(problems: Iterable[tuple[Iterable[object], str]]) -> ToolError:
    """The error for the model, from each problem's place in the arguments and its text."""
    lines = [f"- {'.'.join(map(str, place)) or 'arguments':.80}: {text:.300}" for place, text in problems]
    shown = "\n".join(lines[:MAX_PROBLEMS_SHOWN] + ["- and more"] * (len(lines) > MAX_PROBLEMS_SHOWN))
    return ToolError(f"The tool did not run. Fix these arguments and call it again:\n{shown}")


class Signature:
    """A function's parameters, as a model sees and fills them.

    With `method`, the first parameter is its `self`, and is left out. `docstring` replaces the function's.
    """

    def __init__(
        self,
        name: str,
        function: Any,
        *,
        method: bool = False,
        history_aware: bool = False,
        docstring: str | None = None,
    ) -> None:
        self._name, self._unwrapped = name, layers(function)[-1]
        self._docstring = docstring_of(function) if docstring is None else docstring
        if inspect.isgeneratorfunction(self._unwrapped) or inspect.isasyncgenfunction(self._unwrapped):
            raise self._bad_tool("it is a generator. Return the whole output instead")
        try:
            # What a partial has fixed, such as a connection or a tenant, is not the model's to see or to change.
            parameters, self._fixed = open_parameters(function)
        except (TypeError, ValueError):
            raise self._bad_tool("its signature cannot be read. Wrap it in a function of your own") from None
        parameters = parameters[method:]
        self.takes_kwargs = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
        self._varargs_name = next((p.name for p in parameters if p.kind is Parameter.VAR_POSITIONAL), None)
        self._all = [p for p in parameters if p.kind not in VARIADIC]
        if history_aware and not self._all:
            raise self._bad_tool("with history_aware=True it needs a first parameter, to take the context")
        self.level = HistoryAwareToolContext if history_aware else self._level(self._all[0]) if self._all else None
        self.context_name = self._all[0].name if self.level else None
        self.parameters = {p.name: p for p in self._all if p.name != self.context_name}
        """The parameters that the model fills in."""

    @cached_property
    def description(self) -> str:
        returns = ""
        with suppress(ConfigError):  # the type may have been imported only for type checkers
            annotation = getattr(self._unwrapped, "__annotations__", {}).get("return", Parameter.empty)
            hint = self._hint(Parameter("returned", Parameter.KEYWORD_ONLY, annotation=annotation))
            fields = [extra for extra in get_args(hint) if isinstance(extra, FieldInfo)]
            returns = join_texts([*annotation_notes(hint), *(field.description for field in fields)])
        return f"{self._documented[0]}\n\nReturns: {returns}".strip() if returns else self._documented[0]

    @cached_property
    def schema(self) -> dict[str, Any]:
        try:
            schema = self._model.model_json_schema(schema_generator=_TerseSchema)
        except PydanticUserError as error:
            if error.code == "typed-dict-version":
                raise self._bad_tool("on Python 3.11, use typing_extensions.TypedDict, not typing.TypedDict") from error
            culprit = next((name for name, p in self.parameters.items() if not _has_schema(self._hint(p))), None)
            raise self._bad_tool(
                f"{f'the type of {culprit!r}' if culprit else 'a type'} has no JSON Schema. Use JSON types, enums, "
                "dataclasses or pydantic models, and fix other parameters with functools.partial"
            ) from error
        for name, parameter in self.parameters.items():
            notes = [*annotation_notes(self._hint(parameter)), self._documented[1].get(name)]
            _describe(schema["properties"].get(name, {}), notes)
        omitted = ("title",) if self.takes_kwargs else ("title", "additionalProperties")
        return {key: value for key, value in schema.items() if key not in omitted}

    def read(self, arguments: str | Mapping[str, Any]) -> dict[str, Any]:
        """The value of each parameter, from JSON text or from Python data. Raises ToolError."""
        given, parsed = self._parse(arguments)
        values = dict(parsed.model_extra or {})
        if reserved := values.keys() & {*self._fixed, self.context_name}:  # by way of **kwargs
            raise arguments_error(([name], self.no_such_arg) for name in reserved)
        for field, (name, parameter) in zip(self._model.model_fields, self.parameters.items(), strict=True):
            own_default = parameter.default is not Parameter.empty and not isinstance(parameter.default, FieldInfo)
            values[name] = parameter.default if own_default and name not in given else getattr(parsed, field)
        return values

    def coerce(self, arguments: str) -> dict[str, Any]:
        """The JSON data from which `read` makes the values."""
        return self._parse(arguments)[0]

    def _parse(self, arguments: str | Mapping[str, Any]) -> tuple[dict[str, Any], BaseModel]:
        def validate(data: Node, *, strict: bool | None = None) -> BaseModel:
            if isinstance(arguments, str):
                return self._model.model_validate_json(json.dumps(data), strict=strict)
            return self._model.model_validate(data, strict=strict)

        given: Node = json.loads(arguments) if isinstance(arguments, str) else dict(arguments)
        given = self._coercer.with_real_names(given, [self._coercer.schema])
        try:
            # Most calls need no coercion. An author's validator goes first: it may take more than the schema does.
            return given, validate(given, strict=None if self._has_input_validators else True)
        except ValidationError as error:
            refused = {place for problem in error.errors() for place in problem["loc"][:1]}
        accepted = {name: value for name, value in given.items() if name not in refused}
        given = self._coercer.coerce(given) | accepted
        try:
            return given, validate(given)
        except ValidationError as error:
            problems = error.errors(include_url=False, include_input=False)
            raise arguments_error(
                (p["loc"], self.no_such_arg if p["type"] == "extra_forbidden" and len(p["loc"]) == 1 else p["msg"])
                for p in problems
            ) from None

    @cached_property
    def _coercer(self) -> Coercer:
        return Coercer(upgrade(self._model.model_json_schema(schema_generator=_FullSchema)))

    @cached_property
    def _has_input_validators(self) -> bool:
        return any(
            node.get("type") in ("function-before", "function-wrap", "function-plain")
            or node.get("mode") == "left_to_right"
            for node in _core_nodes(self._model.__pydantic_core_schema__)
        )

    @property
    def no_such_arg(self) -> str:
        return f"No such argument. The tool takes: {', '.join(self.parameters) or 'no arguments'}"

    def bind(self, function: Any, values: Mapping[str, Any], context: ToolContext | None) -> Callable[[], Any]:
        named = {**values, self.context_name: context} if self.context_name else dict(values)
        placed = [named.pop(p.name, p.default) for p in self._all if p.kind is Parameter.POSITIONAL_ONLY]
        return lambda: function(*placed, **named)

    @cached_property
    def _documented(self) -> tuple[str, dict[str, str]]:
        typed = [p.name for p in self._all if p.annotation is not Parameter.empty]
        return split_docstring(self._docstring, {*self._fixed, *(p.name for p in self._all)}, typed)

    @cached_property
    def _model(self) -> type[BaseModel]:
        if self._varargs_name:
            raise self._bad_tool(
                f"a model names its arguments, so it cannot fill *{self._varargs_name}. "
                "Take a list, or if a decorator hides the signature, give it functools.wraps"
            )
        fields: dict[str, Any] = {}
        for number, (name, parameter) in enumerate(self.parameters.items()):
            if self._level(parameter):
                raise self._bad_tool(f"the context, {name!r}, must be its first parameter")
            # Under an alias, a parameter may have a name that a pydantic field may not: `schema`, `_id`.
            hint: Any = Annotated[self._hint(parameter), Field(alias=name)]
            fields[f"field {number}"] = (hint, ... if parameter.default is Parameter.empty else parameter.default)
        config = ConfigDict(extra="allow" if self.takes_kwargs else "forbid")
        try:
            return create_model("Arguments", __config__=config, **fields)
        except SchemaError:  # the default engine, which cannot backtrack, has no lookaround
            config["regex_engine"] = "python-re"
            return create_model("Arguments", __config__=config, **fields)

    def _level(self, parameter: Parameter) -> type[ToolContext] | None:
        try:
            hint = self._hint(parameter)
        except ConfigError:  # it may have been imported only for type checkers
            named = str(parameter.annotation).strip("'\"").removesuffix(" | None").rpartition(".")[2]
            return next((level for level in LEVELS if level.__name__ == named), None)
        options = get_args(hint) if get_origin(hint) in (Union, UnionType, Annotated) else (hint,)
        return next((level for level in LEVELS if level in options), None)

    def _hint(self, parameter: Parameter) -> Any:
        if parameter.annotation is Parameter.empty:
            return Any
        # One at a time, so that a return type that only type checkers import does no harm.
        holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
        module: dict[str, Any] = getattr(self._unwrapped, "__globals__", {})
        try:
            try:
                return get_type_hints(holder, module, {}, include_extras=True)["hint"]
            except NameError:
                return get_type_hints(holder, module, _enclosing_names(module), include_extras=True)["hint"]
        except Exception as error:
            raise self._bad_tool(
                f"the type of {parameter.name!r} cannot be resolved ({error}). "
                "Define or import it before the tool, and not under TYPE_CHECKING"
            ) from None

    def _bad_tool(self, why: str) -> ConfigError:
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
        TypeAdapter[Any](hint).json_schema()
    except PydanticUserError:
        return False
    return True


def _core_nodes(part: Any) -> Iterator[Node]:
    """Each dict in one of pydantic's core schemas, outermost first."""
    if node := as_node(part):
        yield node
    for child in [value for key, value in node.items() if key != "metadata"] or as_list(part):
        yield from _core_nodes(child)


def _describe(node: Node, notes: Iterable[str | None]) -> None:
    if text := join_texts([node.get("description"), *notes]):
        node["description"] = text


class _FullSchema(GenerateJsonSchema):
    """The schema that coercion goes by. It keeps every `null` that a type allows."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012


class _TerseSchema(_FullSchema):
    """The schema for the model: with all that the author wrote, and without what only costs tokens."""

    def model_schema(self, schema: Any) -> Node:
        return self._with_notes(schema, super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> Node:
        return self._with_notes(schema, super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> Node:
        return self._with_notes(schema, super().typed_dict_schema(schema))

    def _with_notes(self, schema: Any, node: Node) -> Node:
        if "cls" not in schema or "properties" not in node:
            return node
        if "description" not in node:
            _describe(node, [class_docstring(schema["cls"])])
        fields = next(
            part["fields"] for part in _core_nodes(schema) if "fields" in part and part["type"] != "dataclass"
        )
        by_name = as_node(fields) or {field["name"]: field for field in fields}
        for name, notes in field_notes(schema["cls"]).items():
            alias = by_name.get(name, {}).get("validation_alias", name)
            keys = [alias] if isinstance(alias, str) else [as_list(path)[0] for path in alias if as_list(path)]
            _describe(next((node["properties"][k] for k in [*keys, name] if k in node["properties"]), Node()), notes)
        return node

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        if schema.get("default", ...) is None and schema["schema"]["type"] == "nullable":
            return self.generate_inner(schema["schema"]["schema"])  # being optional already implies null
        return super().default_schema(schema)
