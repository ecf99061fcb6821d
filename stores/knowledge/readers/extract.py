"""What every reader returns, and the limit on its size."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from dataclasses import dataclass

from ....records.bounds import MAX_FILE_BYTES

MAX_TEXT_CHARS = MAX_FILE_BYTES
ENCRYPTED = "is encrypted. Save a copy without the password."


@dataclass(frozen=True, slots=True)
class Extract:
    """The text read from a file, and its title if it has one."""

    text: str
    title: str | None = None


class Unreadable(Exception):
    """A file that is refused. The message follows the file's name: "is empty."."""


class Empty(Unreadable):
    """A file that was read, and holds no text."""


def join(parts: Iterable[str], separator: str = "\n") -> str:
    """Join text as it is made, and stop at the limit: a small file can expand into a huge text."""
    kept: list[str] = []
    size = 0
    for part in parts:
        size += len(part) + len(separator)
        if size > MAX_TEXT_CHARS:
            raise Unreadable(f"is too large: its text is over {MAX_TEXT_CHARS:,} characters. Split it.")
        kept.append(part)
    return separator.join(kept)


def as_prose(line: str) -> str:
    """Indent a line that would be mistaken for a Markdown heading, such as a comment in a code sample."""
    return f"    {line}" if re.match(r"#{1,6}\s", line) else line


def one_line(text: str) -> str:
    return " ".join(text.split())


def slides_text(slides: Iterable[str]) -> str:
    """Slides as pages: a form feed stands between them."""
    return join((f"{slide}\n" for slide in slides), "\f")


@contextmanager
def refusing_failures() -> Generator[None]:
    """Turn whatever goes wrong in a reader into an Unreadable that gives the reason."""
    try:
        yield
    except Unreadable:
        raise
    except ImportError as error:
        raise Unreadable(
            f"needs {error.name}, which comes with Airwing's `documents` extra. Install Airwing again with it: "
            "`pip install '.[documents]'` in a clone, or `pip install 'airwing[documents] @ git+URL'`."
        ) from error
    except RecursionError:
        raise Unreadable("is nested too deeply to be read.") from None
    except MemoryError as error:
        raise Unreadable("is too large: reading it ran out of memory. Split it.") from error
    except Exception as error:  # on a damaged file, a parser can raise anything
        raise Unreadable(f"is corrupt, or not what its name says ({error!r:.160}).") from error
