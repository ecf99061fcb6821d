"""Finds what an author wrote for the model, in docstrings and annotations.

Docstring libraries drop the text that they do not recognise. Here the entries of parameters are cut out, and all
the rest stays as it was written.
"""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

_TITLE = r"(?:(?:keyword|other) )?(?:args|arguments|parameters|params)|kwargs"
_GOOGLE_HEADING = re.compile(rf"(?:{_TITLE}):", re.IGNORECASE)
_NUMPY_HEADING = re.compile(rf"(?:{_TITLE}):?", re.IGNORECASE)
_UNDERLINE = re.compile(r"[-=]{3,}")
_ENTRIES = {
    "google": re.compile(r"(?:[-*] +)?`?(?P<names>\w+)`? *(?:\((?P<type>.*?)\))? *(?::| --? )(?P<text>.*)"),
    "numpy": re.compile(r"(?P<names>\w+(?:, *\w+)*)(?: *:(?P<type>.*))?(?P<text>)"),
    "sphinx": re.compile(
        r"[:@](?:param|parameter|arg|argument|key|keyword) +(?:(?P<type>[^:]+) +)?(?P<names>\w+) *:(?P<text>.*)"
    ),
    "sphinx type": re.compile(r"[:@]type +(?P<names>\w+) *:(?P<type>.*)(?P<text>)"),
}
_BARE_TYPE = re.compile(r"[A-Za-z_.]+(?:\[.*\])?(?: *(?:\||or|of) *[A-Za-z_.]+(?:\[.*\])?)*(?:, *optional)?")


def split_docstring(docstring: str, names: Collection[str], typed: Collection[str]) -> tuple[str, dict[str, str]]:
    """The text without the entries of the named parameters, and the text of each entry.

    An entry's type is left out if it is a bare type and the parameter is in `typed`, whose schemas say as much.
    """
    lines = inspect.cleandoc(docstring).splitlines()
    kept: list[str] = []
    notes: dict[str, str] = {}
    heading: list[str] = []  # held back until something stays under it
    style, margin, at = "sphinx", 0, 0
    while at < len(lines):
        line, text = lines[at], lines[at].strip()
        underlined = at + 1 < len(lines) and bool(_UNDERLINE.fullmatch(lines[at + 1].strip()))
        if (_NUMPY_HEADING if underlined else _GOOGLE_HEADING).fullmatch(text):
            style, margin, heading = "numpy" if underlined else "google", _indent(line), lines[at : at + 1 + underlined]
            at += len(heading)
            continue
        entry = next(filter(None, (_ENTRIES[s].fullmatch(text) for s in (style, "sphinx", "sphinx type"))), None)
        entry_names = re.findall(r"\w+", entry["names"]) if entry and not underlined else []
        if entry and entry_names and all(name in names for name in entry_names):
            end = _end_of_entry(lines, at)
            note = f"{entry['text'].strip()}\n{textwrap.dedent(chr(10).join(lines[at + 1 : end]))}".strip()
            kind = (entry["type"] or "").strip()
            for name in entry_names:
                obvious = not kind or (name in typed and _BARE_TYPE.fullmatch(kind))
                notes[name] = join_texts([notes.get(name), note if obvious else f"({kind}) {note}"])
            at = end
            continue
        is_prose = text.endswith(":") or (style != "numpy" and not entry)
        if text and (underlined or (_indent(line) <= margin and is_prose)):  # the section has ended
            style, heading = "sphinx", []
        if text:
            kept, heading = kept + heading, []
        if text or (kept and kept[-1]):
            kept.append(line.rstrip())
        at += 1
    return "\n".join(kept).strip(), notes


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _end_of_entry(lines: list[str], start: int) -> int:
    end = start + 1
    for at in range(end, len(lines)):
        if lines[at].strip():
            if _indent(lines[at]) <= _indent(lines[start]):
                break
            end = at + 1
    return end


def join_texts(texts: Iterable[str | None]) -> str:
    """Each distinct text, on a line of its own."""
    return "\n".join(dict.fromkeys(text.strip() for text in texts if text and text.strip()))


def annotation_notes(hint: Any) -> Iterator[str]:
    """The plain strings and `Doc`s of each `Annotated` in a type. Pydantic reads only `Field`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        texts = (getattr(extra, "documentation", extra) for extra in arguments[1:])
        yield from (inspect.cleandoc(text) for text in texts if isinstance(text, str))
        arguments = arguments[:1]
    if origin is not Literal:
        for argument in arguments:
            yield from annotation_notes(argument)


def field_notes(kind: type) -> dict[str, list[str]]:
    """What a class says of each field: in its annotation, and in a docstring beneath it."""
    try:
        hints = get_type_hints(kind, include_extras=True)
    except (NameError, TypeError):  # postponed, and local to a function
        hints = inspect.get_annotations(kind)
    notes = {name: list(annotation_notes(hint)) for name, hint in hints.items()}
    for owner in kind.__mro__:
        # A tool's generated model has no source, and to find that out `inspect` would parse a whole module.
        is_written = any(map(str.isidentifier, inspect.get_annotations(owner)))
        if is_written and not owner.__module__.startswith("pydantic."):
            for name, text in _attribute_docstrings(owner).items():
                notes.setdefault(name, []).append(text)
    return notes


def _attribute_docstrings(kind: type) -> dict[str, str]:
    found: dict[str, str] = {}
    with suppress(OSError, TypeError, SyntaxError):  # the source may be unavailable
        definition = ast.parse(textwrap.dedent(inspect.getsource(kind))).body[0]
        for pair in pairwise(definition.body if isinstance(definition, ast.ClassDef) else ()):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = inspect.cleandoc(text)
                case _:
                    pass
    return found


def class_docstring(kind: type) -> str:
    """The class's own docstring, and not the signature that `dataclass` and `NamedTuple` put in its place."""
    text = kind.__doc__ or ""
    return "" if text.startswith(f"{kind.__name__}(") and text.endswith(")") else inspect.cleandoc(text)
