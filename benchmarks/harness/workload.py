"""The job that every system runs. Standard library only, since the peers import it from their own environment."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pydoc_data.topics import topics

INSTRUCTIONS = "Look things up until you can answer."
ANSWER = "done"
RESULT_CHARS = 1_000

# Python's own manual: English that a database can compress as well as it can a real tool's output.
PROSE = " ".join(" ".join(topics.values()).encode("ascii", "ignore").decode().split())
_random = random.Random(0)


async def lookup(n: int) -> str:
    """Look a thing up."""
    start = _random.randrange(len(PROSE) - RESULT_CHARS)
    return PROSE[start : start + RESULT_CHARS]


@dataclass(frozen=True)
class Task:
    """The prompt tells the model server how to play the job."""

    steps: int
    """Replies. Each but the last calls `lookup` once."""
    tokens: int = 0
    """Of text in each reply. A job that has any is followed token by token."""
    tokens_per_second: float = 0
    """0 sends them all at once."""
    delay: float = 0
    """Seconds before each reply."""

    @property
    def prompt(self) -> str:
        return f"steps={self.steps} tokens={self.tokens} rate={self.tokens_per_second:g} delay={self.delay:g} go"

    def pieces(self, step: int) -> list[str]:
        """The text of a reply, counted from 1, as it is streamed."""
        start = 4 * self.tokens * step % (len(PROSE) // 2)
        return [PROSE[at : at + 4] for at in range(start, start + 4 * self.tokens, 4)] + [ANSWER] * (step == self.steps)

    @property
    def reply_chars(self) -> int:
        return 4 * self.tokens * self.steps + len(ANSWER)

    @property
    def text_bytes(self) -> int:
        """All that was said in a job, apart from the calls' arguments."""
        return len(INSTRUCTIONS + self.prompt) + self.reply_chars + RESULT_CHARS * (self.steps - 1)


Run = Callable[[Task], Awaitable[str]]
"""Runs one job. Gives its answer, or for a streamed job all the text that its follower saw."""


async def drive(run: Run, task: Task, lanes: int, seconds: float) -> int:
    """Keep `lanes` jobs going, starting new ones for `seconds`. Checks each job's text, and counts the jobs."""
    deadline = time.monotonic() + seconds

    async def lane() -> int:
        jobs = 0
        while not jobs or time.monotonic() < deadline:
            text = await run(task)
            if not text.endswith(ANSWER) or len(text) != task.reply_chars:
                raise RuntimeError(f"A job gave {len(text)} characters, not {task.reply_chars}: ...{text[-80:]}")
            jobs += 1
        return jobs

    return sum(await asyncio.gather(*(lane() for _ in range(lanes))))
