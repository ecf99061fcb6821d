"""Ranked search in a notebook."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

from ...context import Context
from ...stores.knowledge.scratch.index import Text, search_parts
from ...stores.protocols.notes import DEFAULT_MAX_NOTES, NoteEntry, NoteStore, by_worth
from .paging import most_that_fits, page_of_text

MAX_RANKED_NOTES = 10
NEAREST_NOTES = 3
# `NoteStore` marks a note as used only through a query, which reads the whole notebook.
_NOTES_MARKED = 5
_WORD = re.compile(r"[^\W_]{3,40}")
_WORDS_RESPELLED, _WORDS_COMPARED = 8, 5_000


def recall(store: NoteStore, context: Context, query: str, offset: int) -> str:
    """The result of `recall_notes`. Blocks."""
    if not (notes := {note.key: note for note in by_worth(store.recall(None))}):
        return "No notes yet."
    if not query:
        return page_of_text(context, _listed(notes.values()), offset)
    ranked, notice = _ranked(context, notes, query)
    literal = {note.key: note for note in store.recall(query)}  # these may hold only a part of a word
    head = f"{notice}\n" if notice else ""
    if found := {note.key: note for note in (*ranked, *by_worth(literal.values()))}:
        for note in reversed(ranked[:_NOTES_MARKED]):
            if note.key not in literal:
                store.recall(f"{note.key} {note.content[:200]}")
        return page_of_text(context, head + _listed(found.values()), offset)

    respelled, _ = _ranked(context, notes, _respelled(query, notes.values()))
    nearest = [*{note.key: note for note in (*respelled, *islice(notes.values(), NEAREST_NOTES))}.values()]
    keys = sorted(notes)

    def render(size: int) -> str:
        lines = (line if len(line) <= size else f"{line[:size]}..." for line in map(_line, nearest[:NEAREST_NOTES]))
        return (
            f"{head}No notes match. The nearest, by spelling and then by importance:\n" + "\n".join(lines) + "\n"
            f"Leave the query out to read all {len(keys)}. Keys: {', '.join(keys[: min(size // 6, DEFAULT_MAX_NOTES)])}"
        )

    return render(most_that_fits(context, 6 * DEFAULT_MAX_NOTES, render))


def _ranked(context: Context, notes: dict[str, NoteEntry], query: str) -> tuple[list[NoteEntry], str | None]:
    """The best notes, and of equals the most important."""
    texts = [Text(key, note.content, len(note.content), note.content.__str__) for key, note in notes.items()]
    hits = search_parts(context._indexes.notes.parts(texts, query), query, 4 * MAX_RANKED_NOTES)
    scores = {hit.key: hit.score or 0 for hit in reversed(hits)}
    best = sorted((note for note in notes.values() if note.key in scores), key=lambda note: -scores[note.key])
    return best[:MAX_RANKED_NOTES], hits.notice


def _respelled(query: str, notes: Iterable[NoteEntry]) -> str:
    """The notebook's words that look like the query's."""
    words = (word[0] for note in notes for word in _WORD.finditer(f"{note.key} {note.content}".lower()))
    known: list[str] = list(dict.fromkeys(islice(words, 10 * _WORDS_COMPARED)))[:_WORDS_COMPARED]
    asked = [word[0] for word in _WORD.finditer(query.lower())][:_WORDS_RESPELLED]
    return " ".join(near for word in asked for near in get_close_matches(word, known, 2, 0.7))


def _listed(notes: Iterable[NoteEntry]) -> str:
    return "\n".join(map(_line, notes))


def _line(note: NoteEntry) -> str:
    return f"[{note.key}] (importance {note.importance}) {note.content}"
