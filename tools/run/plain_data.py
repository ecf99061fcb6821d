"""Turns any value in a tool's result into data that JSON can hold. Libraries are duck-typed, not imported.

Tables and arrays are converted whole, since their `str()` leaves rows out.
"""

from __future__ import annotations

import json
import re
from collections import UserString
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from email.message import Message
from enum import Enum
from types import ModuleType, SimpleNamespace
from typing import Any, cast
from uuid import UUID

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ...records.bounds import MAX_FILE_BYTES
from ...records.secrets import MASK, redact
from .returned_files import OutputTooLarge, reference_to

MAX_VALUES = MAX_FILE_BYTES // 8
MAX_OBJECT_DEPTH = 8

SCALARS = frozenset({type(None), bool, int, float, str, bytes, date, datetime, time, timedelta, Decimal, UUID})
"""Types that the serialiser takes as they are."""

_CONVERTERS = ("to_dicts", "to_pylist", "as_py", "tolist", "to_list", "_asdict", "to_dict", "as_dict")
_SECRET_NAME = re.compile(
    r"passw|passphrase|secret(?!ar)|credential|(api|private|access)[_-]?key|authorization|cookie"
    r"|(?<!page_)(?<!page)token$|(^|_)(pwd|auth)$",
    re.I,
)


class Placeholder(str):
    """A note in place of a value that cannot be shown."""


class _Attributes(dict[str, Any]):
    """An object's attributes. Nobody chose them for the model, so secrets in them are masked at any depth."""


def members_of(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return cast("Mapping[Any, Any]", value)
    if is_dataclass(value) and not isinstance(value, type) and not hasattr(value, "__pydantic_serializer__"):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return None


def plain(value: object) -> Any:
    """Convert to dicts, lists, iterators, SCALARS and pydantic models. A cyclic list or dict raises RecursionError."""
    conversion = _Conversion()
    if isinstance(value, Iterator):  # its failure is the tool's
        return (conversion.convert(item, ()) for item in cast("Iterator[Any]", value))
    return conversion.convert(value, ())


class _Conversion:
    """The conversion of one result. `path` holds the objects around a value, other than lists and dicts."""

    def __init__(self) -> None:
        self._room = MAX_VALUES

    def convert(self, value: Any, path: tuple[object, ...]) -> Any:
        self._room -= 1
        if self._room < 0:
            raise OutputTooLarge(MAX_VALUES, "values")
        if path and type(value) is str and "://" in value and _in_attributes(path):  # redact() is slow
            return redact(value)
        if type(value) is bytes:
            return reference_to(value) or value
        if type(value) in SCALARS or isinstance(value, BaseModel):
            return value
        if isinstance(value, tuple) and hasattr(cast("object", value), "render_as_string"):
            return str(cast("object", value))  # a URL of SQLAlchemy, whose text hides its password
        if isinstance(value, list | tuple | set | frozenset):
            return [self.convert(item, path) for item in cast("Collection[Any]", value)]
        if type(value) is not dict and (reference := reference_to(value)):
            return reference
        if isinstance(value, Iterator):
            return self._lazily(cast("Iterator[Any]", value), path)
        if isinstance(value, dict):
            return self._object(cast("dict[Any, Any]", value), path)
        name = type(value).__name__
        if any(value is outer for outer in path):
            return Placeholder(f"<{name}, shown above>")
        if sum(not is_dataclass(outer) and not isinstance(outer, Mapping) for outer in path) >= MAX_OBJECT_DEPTH:
            return Placeholder(f"<{name}, nested too deep to show>")
        try:
            data = _data_of(value)
            return data if isinstance(data, Placeholder) else self.convert(data, (*path, value))
        except OutputTooLarge:
            raise
        except Exception as error:  # the object's own code
            return Placeholder(f"<{name}, which raised {type(error).__name__} when read>")

    def _lazily(self, items: Iterator[Any], path: tuple[object, ...]) -> Iterator[Any]:
        try:
            yield from (self.convert(item, path) for item in items)
        except OutputTooLarge:
            raise
        except Exception as error:
            yield Placeholder(f"<the rest is missing: reading it raised {type(error).__name__}>")

    def _object(self, members: Mapping[Any, Any], path: tuple[object, ...]) -> Any:
        path = (*path, members) if isinstance(members, _Attributes) else path
        if _in_attributes(path):
            members = {key: MASK if _SECRET_NAME.search(str(key)) else item for key, item in members.items()}
        pairs = [(self._key(key, path), self.convert(item, path)) for key, item in members.items()]
        return _dict_or_pairs(pairs)

    def _key(self, key: Any, path: tuple[object, ...]) -> Any:
        if type(key) in (str, int):
            return key
        if isinstance(key, bytes):
            return key.decode(errors="backslashreplace")
        data = to_jsonable_python(self.convert(key, path))
        if isinstance(data, list):  # a tuple, joined as pydantic joins it
            return ",".join(map(str, cast("list[object]", data)))
        return json.dumps(data, ensure_ascii=False) if isinstance(data, dict) else data


def _in_attributes(path: tuple[object, ...]) -> bool:
    return any(type(outer) is _Attributes for outer in path)


def _dict_or_pairs(pairs: list[tuple[Any, Any]]) -> Any:
    """A dict, or the pairs themselves if a dict would lose one: a join can give two columns of one name."""
    return members if len(members := dict(pairs)) == len(pairs) else [list(pair) for pair in pairs]


def _data_of(value: Any) -> Any:
    """One step towards plain data."""
    kind = cast("Any", type(value))
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if (members := members_of(value)) is not None:
        return dict(members)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, bytearray | memoryview):
        return bytes(cast("Any", value))
    if isinstance(value, UserString):
        return value.data
    if isinstance(value, Message):  # its keys are only its headers
        return str(cast("object", value))
    if isinstance(value, type | ModuleType):
        return repr(cast("object", value))
    if "pandas" in libraries and (data := _from_pandas(value)) is not NotImplemented:
        return data
    if "numpy" in libraries and hasattr(value, "dtype"):
        return _from_numpy(value)
    if hasattr(kind, "__pydantic_serializer__"):
        return kind.__pydantic_serializer__.to_python(value, mode="json", by_alias=True, fallback=plain)
    with suppress(ValueError, TypeError):  # paths, addresses, secrets, subclasses of str and int
        return to_jsonable_python(value)
    if hasattr(kind, "_fields") and isinstance(value, Collection):  # a row of SQLAlchemy
        return _dict_or_pairs(list(zip(cast("Any", value)._fields, cast("Any", value), strict=True)))
    if converter := next((name for name in _CONVERTERS if callable(getattr(kind, name, None))), None):
        with suppress(TypeError):  # it needs arguments
            return getattr(value, converter)()
    if hasattr(kind, "keys") and callable(getattr(kind, "values", None)):  # a row of asyncpg
        return _dict_or_pairs(list(zip(value.keys(), value.values(), strict=True)))
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):  # a row of sqlite3
        keys = list(value.keys())
        # By position where possible: sqlite3 finds a column by name in any case, so "a" would hide "A".
        cells = list(cast("Any", value)) if isinstance(value, Sequence) else [value[key] for key in keys]
        return _dict_or_pairs(list(zip(keys, cells, strict=True)))
    if hasattr(kind, "__iter__") and (hasattr(kind, "__len__") or not _has_custom_str(kind)):
        return iter(value)
    return _str_or_attributes(value)


def _from_pandas(value: Any) -> Any:
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if not hasattr(value, "iloc"):
        return value.isoformat() if hasattr(value, "isoformat") else NotImplemented
    index = value.index
    # The labels of value_counts() may happen to be 0, 1, 2, or False and True.
    labelled = index.dtype.kind != "i" or (value.ndim == 1 and value.name in ("count", "proportion"))
    numbered = index.names == [None] and index.tolist() == list(range(len(index))) and (index.empty or not labelled)
    if value.ndim == 1:
        return value.tolist() if numbered else _dict_or_pairs(list(zip(index, value, strict=True)))
    names = (
        list(value.columns) if numbered else [", ".join(str(name) for name in index.names if name) or "index", *value]
    )
    rows = value.itertuples(index=not numbered, name=None)
    return [_dict_or_pairs(list(zip(names, row, strict=True))) for row in rows] or {"columns": names, "rows": []}


def _from_numpy(value: Any) -> Any:
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names} if value.ndim == 0 else list(value)
    if value.dtype.kind in "Mm":  # tolist() would give a bare count of nanoseconds
        return [_from_numpy(item) for item in value] if value.ndim else str(value)
    if value.dtype.kind == "f" and value.dtype.itemsize != 8:  # or a float32's 0.1 would be 0.10000000149011612
        return value.astype(str).astype(float).tolist()
    return value.tolist()


def _has_custom_str(kind: Any) -> bool:
    return kind.__str__ is not object.__str__ or kind.__repr__ is not object.__repr__


def _str_or_attributes(value: Any) -> Any:
    """An object's `str()` if its class defines one, and otherwise its public attributes."""
    kind = cast("Any", type(value))
    if isinstance(value, BaseException):
        return redact(f"{kind.__name__}: {value}")
    # The str() of an ORM's row, such as "Order object (7)", leaves its columns out.
    is_record = isinstance(value, SimpleNamespace) or hasattr(kind, "__table__") or hasattr(kind, "DoesNotExist")
    if not is_record and _has_custom_str(kind):
        return redact(str(value))
    # After a commit, SQLAlchemy empties a row and reloads it when it is read.
    declared: list[str] = kind.__mapper__.column_attrs.keys() if hasattr(kind, "__mapper__") else []
    declared += [name for base in kind.__mro__ for name in getattr(base, "__slots__", ())]
    names = [name for name in [*declared, *getattr(value, "__dict__", ())] if name[:1] != "_" and hasattr(value, name)]
    return _Attributes({name: getattr(value, name) for name in names}) or Placeholder(f"<{kind.__name__} object>")
