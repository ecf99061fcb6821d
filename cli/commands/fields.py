"""A document's metadata, or a filter, as it is written on a command line."""

import json
import re
from collections.abc import Sequence
from typing import Any, cast

from typer import Option

_NOT_ONLY_TEXT = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?|\[.*\]", re.IGNORECASE)


def fields_option(name: str, what: str) -> Any:
    return Option(name, metavar="FIELD=TEXT", help=f"{what} FIELD:=JSON gives a number or a boolean. Repeatable.")


def parse_fields(arguments: Sequence[str] | None, option: str) -> dict[str, Any] | None:
    """Each argument is `FIELD=TEXT`, `FIELD:=JSON` or a JSON object. A field that is repeated has all its values."""
    if not arguments:
        return None
    fields: dict[str, Any] = {}
    for argument in arguments:
        for name, value in _parse(argument, option).items():
            fields[name] = [*_listed(fields[name]), *_listed(value)] if name in fields else value
    return fields


def parse_single_fields(arguments: Sequence[str] | None, option: str) -> dict[str, Any]:
    """As `parse_fields`, where a field can have only one value."""
    from ...records import InvalidInput

    fields: dict[str, Any] = {}
    for argument in arguments or ():
        for name, value in _parse(argument, option).items():
            if name in fields:
                raise InvalidInput(f"{option} names the field {name!r:.80} twice. Give it one value.")
            fields[name] = value
    return fields


def _parse(argument: str, option: str) -> dict[str, Any]:
    from ...records import InvalidInput

    if argument.lstrip().startswith("{"):
        return _json(argument, option)
    name, equals, value = argument.partition("=")
    if not equals or not (field := name.removesuffix(":").strip()):
        raise InvalidInput(f"{option} takes FIELD=TEXT, FIELD:=JSON or a JSON object, not {argument!r:.80}.")
    if name.endswith(":"):
        return {field: _json(value, option)}
    if _NOT_ONLY_TEXT.fullmatch(value):  # a wrong guess would match nothing, and nobody would see why
        typed = f"{field}:='{value}' for a list" if value[0] == "[" else f"{field}:={value.lower()} for {_kind(value)}"
        text = f"{field}:='{json.dumps(value)}' for text"
        raise InvalidInput(f"{option} {argument:.80} could mean two things. Write {typed:.150}, or {text:.150}.")
    return {field: value}


def _kind(value: str) -> str:
    return "a boolean" if value.isalpha() else "a number"


def _json(text: str, option: str) -> Any:
    from ...records import InvalidInput

    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"In {option}, {text!r:.80} is not JSON ({error}). For text, write FIELD=TEXT.") from None


def _listed(value: object) -> list[object]:
    return cast("list[object]", value) if isinstance(value, list) else [value]
