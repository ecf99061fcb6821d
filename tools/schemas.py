"""The check of a model's arguments against a JSON Schema that was written by hand."""

from __future__ import annotations

import json
from collections.abc import Iterator
from importlib import import_module
from inspect import Parameter
from itertools import islice
from typing import Any, cast

from ..records import ConfigError
from .signatures import MAX_PROBLEMS_SHOWN, Signature, bad_arguments


class Schema:
    def __init__(self, tool: str, schema: dict[str, Any], execute: Signature) -> None:
        # Imported here, since it is slow to load and function tools do without it.
        jsonschema, referencing = import_module("jsonschema"), import_module("referencing")
        kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
        try:
            kind.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise ConfigError(f"Tool {tool!r}: `parameters` is no JSON Schema: {error.message:.200}.") from None
        for reference in _references(schema):
            if not reference.startswith("#"):
                raise ConfigError(f"Tool {tool!r}: $ref {reference!r:.80} is never fetched. Copy it into `$defs`.")
        # The default registry would fetch references over the network; an empty one cannot.
        self._validator = kind(schema, registry=referencing.Registry())
        self._execute = execute
        self._required = [name for name, p in execute.parameters.items() if p.default is Parameter.empty]
        named = schema.get("properties", {})
        misfits = [name for name in self._required if name not in named]
        misfits += [name for name in named if name not in execute.parameters and not execute.open_ended]
        if misfits and not schema.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:
            raise ConfigError(
                f"Tool {tool!r}: `parameters` and execute() disagree on {misfits[0]!r}. execute() is called with "
                f"the arguments by name: write execute(self{''.join(f', {name}' for name in named)})."
            )

    def read(self, arguments: str) -> dict[str, Any]:
        """The arguments, from JSON text. Raises ToolError."""
        values: dict[str, Any] = json.loads(arguments)
        errors = islice(self._validator.iter_errors(values), MAX_PROBLEMS_SHOWN + 1)
        problems: list[tuple[Any, str]] = [(error.absolute_path, _without_value(error)) for error in errors]
        if not problems:
            problems += [([name], "Field required") for name in self._required if name not in values]
        if not self._execute.open_ended:
            problems += [([name], self._execute.no_such) for name in values if name not in self._execute.parameters]
        if problems:
            raise bad_arguments(problems)
        return values


def _without_value(error: Any) -> str:
    """A message opens with the value, and a long one would crowd out what is wrong with it."""
    value = repr(error.instance)
    return error.message.replace(value, "The value") if len(value) > 60 else error.message


def _references(node: object) -> Iterator[str]:
    if isinstance(node, list):
        for item in cast("list[object]", node):
            yield from _references(item)
    elif isinstance(node, dict):
        for key, value in cast("dict[str, object]", node).items():
            if key in ("$ref", "$dynamicRef") and isinstance(value, str):
                yield value
            elif key not in ("const", "default", "enum", "examples"):
                yield from _references(value)
