"""Records to JSON and back. Fields at their default are left out, so a default is part of the stored format."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter  # here, to keep `import airwing.client` quick

    return TypeAdapter(kind)


def dump(record: object, exclude: set[str] | None = None) -> bytes:
    adapter = _adapter(type(record))
    try:
        return adapter.dump_json(record, exclude_defaults=True, exclude=exclude)
    except ValueError:
        return adapter.dump_json(_encodable(record), exclude_defaults=True, exclude=exclude)


def load(kind: type[T], data: bytes | str) -> T:
    return _adapter(kind).validate_json(data)


def plain(record: object) -> dict[str, Any]:
    """The record as JSON data, with every field."""
    return _adapter(type(record)).dump_python(record, mode="json")


def replaced(record: T, **changes: Any) -> T:
    """`dataclasses.replace` in a third of its time, for the copies that every step makes."""
    names, values = _getter(type(record))
    return type(record)(**dict(zip(names, values(record), strict=True), **changes))


@cache
def _getter(kind: Any) -> tuple[list[str], Callable[[Any], tuple[Any, ...]]]:
    names = [field.name for field in fields(kind) if field.init]
    return names, attrgetter(*names)


def is_storable(record: object) -> bool:
    """Whether the record would load again, which one that an application has built may not."""
    adapter = _adapter(type(record))
    try:
        adapter.validate_json(adapter.dump_json(_encodable(record), warnings="error"), strict=True)
    except ValueError:
        return False
    return True


def digest(text: str) -> str:
    """A short hash. It is part of the stored format."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def clean_text(text: str) -> str:
    """Replace lone surrogates, which file names and broken JSON can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _encodable(value: Any) -> Any:
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in cast("dict[Any, Any]", value).items()}
    if isinstance(value, list):
        return [_encodable(item) for item in cast("list[Any]", value)]
    if isinstance(value, tuple):
        return tuple(_encodable(item) for item in cast("tuple[Any, ...]", value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _encodable(getattr(value, field.name)) for field in fields(value)})
    return value
