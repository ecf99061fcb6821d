"""Finding archived jobs by a part of their title, on Postgres. SQLite reads every title, newest first.

The index has every run of `TITLE_GRAM` characters in a title, and the shorter runs at its end. Each is kept apart for
each block of serials, so a search goes from the newest block to the oldest, and stops when its page is full. The
extension pg_trgm cannot do that, nor find one or two characters.
"""

from __future__ import annotations

from collections.abc import Iterator

from sqlalchemy import BigInteger, ColumnElement, any_, func, literal, select, text
from sqlalchemy.dialects.postgresql import ARRAY

from .archive import Archive
from .tables import BY_SERIAL, JOBS, TITLE_BLOCK_BITS, TITLE_GRAM

_MAX_CANDIDATES = 1_000
"""A block with more matches has them so close together that reading its jobs in order is faster."""

_MATCHES = text(
    "SELECT array(SELECT serial FROM airwing_jobs WHERE airwing_title_keys(serial, title) @@ CAST(:keys AS tsquery)"
    " AND namespace = :namespace AND strpos(title, :part) > 0 LIMIT :most)"
)


def places_of(archive: Archive, part: str, above: int, below: int | None, wanted: int) -> Iterator[ColumnElement[bool]]:
    """Conditions on the serial, newest first. Together they cover each job in that range whose title has `part`."""
    serial = JOBS.c.serial
    with archive.read() as connection:
        span = select(func.min(serial), func.max(serial)).where(*archive.where(JOBS), BY_SERIAL, serial > above)
        oldest, newest = connection.execute(span if below is None else span.where(serial < below)).one()
    if newest is None:
        return
    blocks = list(range(oldest >> TITLE_BLOCK_BITS, (newest >> TITLE_BLOCK_BITS) + 1))
    values = {"namespace": archive.namespace, "part": part, "most": _MAX_CANDIDATES}
    while blocks:
        found, dense = list[int](), None
        with archive.read() as connection:
            while blocks and len(found) < wanted and dense is None:
                serials = connection.scalar(_MATCHES, {**values, "keys": _keys(block := blocks.pop(), part)})
                if len(serials) < _MAX_CANDIDATES:
                    found += serials
                else:
                    dense = block
        if found:
            yield serial == any_(literal(found, ARRAY(BigInteger)))
        if dense is not None:
            yield serial.between(dense << TITLE_BLOCK_BITS, ((dense + 1) << TITLE_BLOCK_BITS) - 1)


def _keys(block: int, part: str) -> str:
    """A tsquery for the keys that a title in this block has if it contains `part`."""

    def quoted(gram: str) -> str:
        return "'{} {}'".format(block, gram.replace("\\", "\\\\").replace("'", "''"))

    if len(part) < TITLE_GRAM:
        return f"{quoted(part)}:*"
    last = len(part) - TITLE_GRAM
    starts = (*range(0, last, TITLE_GRAM), last)  # runs that overlap would cost more, and rule out little
    return " & ".join(dict.fromkeys(quoted(part[start : start + TITLE_GRAM]) for start in starts))
