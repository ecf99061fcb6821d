"""`search_tools` and `call_tool`, which a job has only if it has deferred tools. See also `context/deferred.py`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from ...context.context import history_length
from ...context.deferred import record_search
from ...context.tokens import as_json, largest
from ...records import ToolError, ToolSpec
from ...records.errors import unknown
from .base import BuiltinTool, in_thread
from .paging import fits, most_that_fits, page_of_text
from .tool_index import name_words, rank_tools

HITS = 5
MAX_NAMES_PER_QUERY = 20
OVERVIEW_SHARE = 0.04
"""The most that the overview takes, as a share of the schemas that it stands for."""
MIN_OVERVIEW_CHARS = 300
MAX_OVERVIEW_CHARS = 4_000


class SearchTools(BuiltinTool):
    """Finds deferred tools by name or by keywords, and shows their schemas."""

    def __init__(self, name: str, proxy: str, deferred: Sequence[ToolSpec], listed: Collection[str]) -> None:
        self.name, self._proxy, self._listed = name, proxy, listed
        self._specs = {spec.name: spec for spec in deferred}

    @in_thread
    def execute(self, query: str = "", offset: int = 0) -> str:
        """Find more tools, by keywords or exact names, and get their schemas. An empty query lists all their names."""
        if not (query := query.strip()):
            return page_of_text(self.context, "\n".join(self._specs), offset)
        notes = [f"{query} is in your list of tools already. Call it directly."] if query in self._listed else []
        if not (names := self._find(query)):
            return notes[0] if notes else "No tool matches. Try other words, or an empty query to list all the names."

        def render(count: int) -> str:
            blocks = [*notes, *(describe(self._specs[name]) for name in names[:count])]
            if rest := names[count:]:
                blocks.append(f"These match too. Search for a name to get its schema: {', '.join(rest)}")
            usage = f"Run one with {self._proxy}(name, arguments), unless it is in your list of tools."
            return "\n\n".join([*blocks, f"[{usage} If none fits, search again by a name or in other words.]"])

        count = most_that_fits(self.context, len(names), render) or 1
        page = page_of_text(self.context, render(count), 0 if fits(self.context, render(count)) else offset)
        record_search(self.context.state, names[:count], history_length(self.context))
        return page

    def _find(self, query: str) -> list[str]:
        """The tools that the query names, and then the best of the others."""
        words = list(dict.fromkeys(re.findall(r"[\w-]+", query)))
        by_name: dict[str, list[str]] = {}
        for name in self._specs:
            for form in {name.lower(), _split(name)[1].lower()}:
                by_name.setdefault(form, []).append(name)
        only_names = all(word.lower() in by_name for word in words)
        # A tool may be named with a plain word, such as "search". In a sentence, that is only a keyword.
        identifiers = [word for word in words if len(name_words(word)) > 1]
        given = words if only_names else identifiers
        named = [word for word in given if word in self._specs]
        named += [name for word in given for name in by_name.get(word.lower(), ())]
        named = list(dict.fromkeys(named))[:MAX_NAMES_PER_QUERY]
        if len(named) >= HITS or (only_names and identifiers == words):
            return named
        vectors = self.context._indexes.vectors("tools")  # pyright: ignore[reportPrivateUsage]
        return list(dict.fromkeys([*named, *rank_tools(self._specs.values(), query, HITS, vectors)]))[:HITS]

    def instructions(self) -> str:
        """Tells the model which deferred tools there are: their names or, if those are too long, their topics."""
        size = sum(len(describe(spec)) for spec in self._specs.values())
        chars = min(max(int(size * OVERVIEW_SHARE), MIN_OVERVIEW_CHARS), MAX_OVERVIEW_CHARS)
        groups: dict[str, list[str]] = {}
        for prefix, rest in map(_split, self._specs):
            groups.setdefault(prefix, []).append(rest)
        overview = "\n".join(_line(prefix, names) for prefix, names in groups.items())
        if len(overview) > chars:

            def by_topic(count: int) -> str:
                return "\n".join(_line(prefix, names, count) for prefix, names in groups.items())

            overview = by_topic(largest(chars, lambda count: len(by_topic(count)) <= chars) or 1)[:MAX_OVERVIEW_CHARS]
        return (
            f"You have more tools than those in your list. To use one, get its schema with {self.name}, and then run "
            f"it with {self._proxy}. Search before you say that you cannot do something. They are:\n{overview}"
        )


class CallTool(BuiltinTool):
    """The listed tool through which a model calls one that is not listed.

    The loop logs and runs such a call under the real name. So this runs only for a name that is no tool's.
    """

    parameters = {  # noqa: RUF012
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": True}},
        "required": ["name", "arguments"],
    }

    def __init__(self, name: str, search: str, known: Collection[str]) -> None:
        self.name, self._search, self._known = name, search, known
        self.description = f"Run a tool that {search} has found, with arguments that fit its schema."

    async def execute(self, name: str, **_: Any) -> str:
        raise ToolError(f"{unknown('tool', name[:80], self._known)} Find tools with {self._search}.")


def describe(spec: ToolSpec) -> str:
    return f"## {spec.name}\n{spec.description}\nParameters: {as_json(dict(spec.parameters))}"


def _split(name: str) -> tuple[str, str]:
    """The `server__` that begins the name, if one does, and the rest."""
    server, mark, rest = name.partition("__")
    return (server + mark, rest) if server and rest else ("", name)


def _line(prefix: str, names: Sequence[str], topics: int | None = None) -> str:
    """A group's names, or the commonest words in them where that is shorter."""
    line = f"- {prefix}{{{', '.join(names)}}}" if prefix else f"- {', '.join(names)}"
    if topics is None:
        return line
    words = Counter(word for name in names for word in name_words(name) if not word.isdigit())
    common = ", ".join(word for word, _ in words.most_common(topics))
    return min(line, f"- {len(names)} {f'{prefix}* ' if prefix else ''}tools, on: {common}", key=len)
