"""Agents for worker processes that use the context, and a note store of an application's own."""

import asyncio
import dataclasses
import hashlib
import json
from datetime import datetime
from pathlib import Path

from airwing.stores import NoteEntry
from airwing.tools import (
    ContextAwareTool,
    ExecutionAwareToolContext,
    HistoryAwareToolContext,
    JITContextAwareTool,
    ToolContext,
)
from airwing.workers import Agent
from support.agents import FollowsScript


class FolderNotes:
    """The five methods and no more, with a file for each note."""

    def __init__(self, notebook, max_notes=None):
        self.folder = Path("notes", hashlib.sha256(notebook.encode()).hexdigest())
        self.folder.mkdir(parents=True, exist_ok=True)

    def save(self, key, content, importance, turn):
        note = NoteEntry(key, content, importance, turn)
        (self.folder / key).write_text(json.dumps(dataclasses.astuple(note), default=str))
        return note

    def recall(self, query=None):
        rows = (json.loads(path.read_text()) for path in self.folder.iterdir())
        return [NoteEntry(*row[:4], datetime.fromisoformat(row[4])) for row in rows if (query or "") in row[1]]

    def delete(self, key):
        found = (self.folder / key).exists()
        (self.folder / key).unlink(missing_ok=True)
        return found

    def count(self):
        return len(self.keys())

    def keys(self):
        return [path.name for path in self.folder.iterdir()]


class Meet(ContextAwareTool):
    name = "meet"

    def __init__(self, jobs):
        self.barrier = asyncio.Barrier(jobs)

    async def execute(self, word: str):
        """Keep the word, once every job is inside this call."""
        await self.barrier.wait()
        self.context.state.setdefault("words", []).append(word)
        return [self.context.task_id, *self.context.state["words"]]


def report(words: int) -> str:
    return "filler " * words + "walrus-4711 " + "filler " * words


def ids(ctx: ToolContext):
    return [ctx.job_id, ctx.metadata]


def spent(ctx: ExecutionAwareToolContext):
    return [ctx.steps, ctx.usage.input_tokens, ctx.working_tokens]


def roles(ctx: HistoryAwareToolContext):
    return [item.role for item in ctx.history]


aware = Agent("aware", model=FollowsScript(), tools=[Meet(4), ids, spent, roles])
noter = Agent("noter", model=FollowsScript(), tools=[JITContextAwareTool(max_notes=2)])
owner = Agent("owner", model=FollowsScript(), tools=[JITContextAwareTool(note_store=FolderNotes("in code"))])
reporter = Agent("reporter", tools=[report])
