"""Writing to stdout and stderr. Control characters from a model, a tool or a user are escaped."""

from __future__ import annotations

import getpass
import json
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from ...records import Citation, Hit, JobInfo, Usage
    from ...records.replays import ComparedJob

T = TypeVar("T")
Part = str | tuple[str, str]
"""Text, or text and its style."""
Row = Mapping[str, Part | None]
"""A table's cells by column. A column that is None in every row is left out."""

STATUS_STYLES = {"succeeded": "green", "failed": "red", "cancelled": "yellow", "waiting": "yellow", "running": "cyan"}

# Controls, which drive a terminal; marks that reorder text; and halves of surrogate pairs, which cannot be encoded.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def brief(text: str, limit: int) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit and len(text) <= 4 * limit else f"{line[: limit - 1]}…"


def styled(*parts: Part) -> Text:
    from rich.text import Text

    return Text.assemble(*(safe(part) if isinstance(part, str) else (safe(part[0]), part[1]) for part in parts))


@cache
def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    class Plain(Console):
        """A Console that leaves a broken pipe to the caller."""

        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # rich would exit with a code of its own

    return Plain(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(*parts: Part) -> None:
    """A line of data, on stdout."""
    console().print(styled(*parts))


def note(*parts: Part) -> None:
    """A line for the person, on stderr."""
    console(stderr=True).print(styled(*parts))


def warn(text: str) -> None:
    note((text, "yellow"))


def write(text: str, *, end_line: bool = True) -> None:
    """Print an answer or a file: unchanged to a pipe, and with control characters escaped to a terminal."""
    if sys.stdout.isatty():
        text, end_line = safe(text), True
    print(text, end="\n" if end_line and not text.endswith("\n") else "", flush=True)


def to_json(data: object, indent: int | None = None) -> str:
    def record(value: Any) -> Any:
        return value.to_dict()

    text = json.dumps(data, default=record, ensure_ascii=False, indent=indent)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def write_json(data: object, *, one_line: bool = False) -> None:
    write(to_json(data, None if one_line else 2))


def listing(items: Sequence[T], as_json: bool, none: str, row: Callable[[T], Row]) -> None:
    """Print items as JSON or as a table. On a terminal, lines that are too long are truncated."""
    if as_json:
        return write_json(items)
    if not items:
        return note((none, "dim"))
    rows = [row(item) for item in items]
    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    cells = [
        [styled((name.upper(), "dim")) for name in names],
        *([_cell(row[name] or "") for name in names] for row in rows),
    ]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    for line in cells:
        for cell, width in zip(line[:-1], widths, strict=False):
            cell.pad_right(width - cell.cell_len)
        show_line(styled("  ").join(line), console())
    return None


def _cell(part: Part) -> Text:
    text, style = (part, "") if isinstance(part, str) else part
    return styled((re.sub(r"[\n\t]+", " ", text), style))


def show_line(line: Text, screen: Console) -> None:
    line.rstrip()
    if screen.is_terminal:
        line.truncate(screen.width, overflow="ellipsis")
    screen.print(line)


def fields(pairs: Iterable[tuple[str, Part | None]]) -> None:
    """Names and their values, a line each. Those without a value are left out."""
    for name, value in pairs:
        if value:
            say((f"{name:<11}", "dim"), value)


def status_of(job: JobInfo | ComparedJob) -> tuple[str, str]:
    reason = f" ({job.reason})" if job.reason not in (None, job.status) else ""
    return f"{job.status}{reason}", STATUS_STYLES.get(job.status, "")


def location(passage: Hit | Citation) -> str:
    return f"page {passage.page}" if passage.page else f"line {passage.line}"


def user_name() -> str | None:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return None


def command_line(*words: str) -> str:
    return shlex.join(("airwing", *words))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def when(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}" if time else ""


def duration(seconds: float) -> str:
    minutes = int(seconds // 60)
    if not minutes:
        return f"{seconds:.1f} s"
    return f"{minutes} min {seconds % 60:.0f} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def byte_size(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"


def dollars(cost: float | None) -> str:
    return "" if not cost else f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"


def spent(usage: Usage) -> str:
    return ", ".join(filter(None, (count(usage.total_tokens, "token"), dollars(usage.cost))))
