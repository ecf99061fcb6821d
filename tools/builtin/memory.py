"""The memory group: notes, history search and statistics, with which a model manages its own window."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

from functools import cached_property
from typing import Any, Literal, cast

from ...context import Context
from ...records import ConfigError, ToolError, bounds
from ...stores.memory.notes import InMemoryNoteStore
from ...stores.protocols.notes import DEFAULT_MAX_NOTES, IMPORTANCES, NoteStore, by_worth, check_capacity, check_note
from ..define.contexts import ExecutionAwareToolContext, HistoryAwareToolContext
from ..define.tool import FunctionTool
from .base import at_least, in_thread
from .history import HistorySearch
from .recall import recall

MAX_HISTORY_HITS = 50


class JITContextAwareTool:
    """The memory tool group. It expands into `save_note`, `recall_notes`, `search_history` and `context_stats`.

    Without a `note_store`, a job uses its own notebook. `max_notes` defaults to the given store's own, or else to 50.
    """

    def __init__(
        self,
        max_notes: int | None = None,
        default_importance: int = bounds.DEFAULT_NOTE_IMPORTANCE,
        include_stats: bool = True,
        include_history_search: bool = True,
        note_store: NoteStore | None = None,
    ) -> None:
        if type(default_importance) is not int or default_importance not in IMPORTANCES:
            raise ConfigError(f"default_importance must be from 1 to 5, not {default_importance!r:.60}.")
        given = cast("object", note_store)
        if given is not None and (isinstance(given, type) or not isinstance(given, NoteStore)):
            raise ConfigError("note_store must be an object with the methods save, recall, delete, count and keys.")
        own: int | None = getattr(note_store, "max_notes", None)
        wanted = check_capacity((own or DEFAULT_MAX_NOTES) if max_notes is None else max_notes)
        self.max_notes = min(wanted, own or wanted)
        self.default_importance = default_importance
        self.include_stats = include_stats
        self.include_history_search = include_history_search
        self.note_store = note_store

    def build_tools(self) -> list[FunctionTool[..., Any]]:
        """New tools, which share one store. Called outside a job with no `note_store`, it is a new one in memory."""
        group = _MemoryTools(self)
        methods = [
            group.save_note,
            group.recall_notes,
            *([group.search_history] if self.include_history_search else []),
            *([group.context_stats] if self.include_stats else []),
        ]
        tools = [FunctionTool[..., Any](method, idempotent=True) for method in methods]
        for tool in tools:
            tool._builtin = True
            tool._uses_own_store = self.note_store is not None and tool.name in ("save_note", "recall_notes")
        return tools

    @cached_property
    def _for_jobs(self) -> list[FunctionTool[..., Any]]:
        """The tools that all jobs share. That is safe, since each call's context says whose notebook to use."""
        return self.build_tools()


class _MemoryTools:
    """The memory group's tools, as methods. Their docstrings are prompts."""

    def __init__(self, options: JITContextAwareTool) -> None:
        self._max_notes, self._importance = options.max_notes, options.default_importance
        self._given, self._outside_jobs = options.note_store, InMemoryNoteStore(options.max_notes)

    def _store(self, ctx: ExecutionAwareToolContext) -> NoteStore:
        if self._given is not None:
            return self._given
        return ctx._notes(self._max_notes) if ctx._notes else self._outside_jobs

    @in_thread
    def save_note(self, ctx: ExecutionAwareToolContext, key: str, content: str, importance: int | None = None) -> str:
        """Keep a fact for when old messages are gone. Replaces that key's note. Importance is 1 to 5 (highest)."""
        importance = self._importance if importance is None else importance
        note, store = check_note(key, content, importance, ctx.steps), self._store(ctx)
        before = set(store.keys())
        store.save(note.key, note.content, note.importance, note.turn)
        after = set(store.keys())
        if key not in after:
            raise ToolError("The note was not kept: the notebook is full. Save it under an old key, to replace that.")
        # A store may have no capacity of its own, and does not report what it evicts.
        if key not in before and before <= after and len(after) > self._max_notes:
            for evicted in by_worth(other for other in store.recall(None) if other.key != key)[-1:]:
                store.delete(evicted.key)
                after.discard(evicted.key)
        gone = ", ".join(map(repr, sorted(before - after)))
        notice = f" The notebook was full, so this note was evicted: {gone:.300}." if gone else ""
        return f"{'Updated' if key in before else 'Saved'} note {key!r:.100}.{notice}"

    @in_thread
    def recall_notes(self, ctx: ExecutionAwareToolContext, query: str | None = None, offset: int = 0) -> str:
        """Read your notes: all, or those that best fit a question or keywords."""
        return recall(self._store(ctx), _context(ctx), (query or "").strip(), offset)

    @in_thread
    def search_history(
        self,
        ctx: HistoryAwareToolContext,
        query: str | None = None,
        role: Literal["user", "assistant", "tool"] | None = None,
        limit: int = 5,
        item: int | None = None,
        offset: int = 0,
    ) -> str:
        """Search this whole conversation, also what was removed from view. Or read one item whole."""
        at_least(0, offset=offset)
        at_least(1, limit=limit)
        history = HistorySearch(ctx.history, _context(ctx))
        if item is not None:
            return history.read(item, offset)
        if not query or query.isspace():
            raise ToolError("Give a query to search for, or the number of an item to read.")
        return history.search(query, role, min(limit, MAX_HISTORY_HITS), offset)

    @in_thread
    def context_stats(self, ctx: ExecutionAwareToolContext) -> str:
        """Show your context's size and the budget left."""
        usage, limits = ctx.usage, ctx.limits
        lines = [
            f"Context: {ctx.tokens} tokens in use; working limit {ctx.working_tokens}; window {ctx.window_tokens}",
            _budget("Steps", ctx.steps, limits.max_steps),
            _budget("Tokens spent", usage.total_tokens, limits.max_tokens),
            "Dollars: unknown" if usage.unpriced else _budget("Dollars", usage.cost or 0, limits.max_cost, 4),
            _budget("Seconds", ctx.seconds, limits.max_seconds),
            f"Notes: {self._store(ctx).count()} of {self._max_notes}",
        ]
        return "\n".join(lines)


def _budget(what: str, spent: float, limit: float | None, digits: int = 0) -> str:
    left = "" if limit is None else f" of {limit:.{digits}f} ({max(0, limit - spent):.{digits}f} left)"
    return f"{what}: {spent:.{digits}f}{left}"


def _context(ctx: ExecutionAwareToolContext) -> Context:
    return ctx._context or Context()
