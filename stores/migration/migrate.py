"""Moving a namespace's files, documents and notes to the stores that the settings name.

While a kind moves, the record says so and no process may use it. Everything is copied and read back before anything
is deleted. A move only adds to its target, so a run that was stopped can be repeated, or be turned around.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...records import ConfigError, Conflict
from ..bundle import redis_stores, require_archive
from .locations import KINDS, Kind, Locations, describe, is_own
from .movers import MOVERS, Mover, Tick
from .stranding import other_locations, wait_for_other_processes

THREADS = 8
_QUEUED_UNITS = 1_000

Progress = Callable[[str, int, int, int], None]
"""Given the step, its units that are done, its units in all, and its items that are done."""


@dataclass(frozen=True)
class Move:
    """One kind's move from one store to another."""

    kind: Kind
    source: str
    target: str


class Migration:
    """One run of `airwing migrate`. `sources` names stores that the record does not know of."""

    def __init__(self, locations: Locations, sources: Mapping[Kind, str], progress: Progress) -> None:
        self._locations, self._record, self._sources, self._progress = locations, locations.record, sources, progress
        self._sessions = redis_stores(locations.connection, locations.settings).sessions
        # Without it, the files that are archived would be left behind.
        require_archive(locations.connection, locations.settings, locations.database)

    def plan(self, *, create: bool = False) -> list[Move]:
        """The moves that are needed. Changes nothing, unless `create` lets it give a new database its id."""
        moves: list[Move] = []
        for kind in KINDS:
            target, (current, moving) = self._locations.wanted(kind, create=create), self._record.read(kind)
            given = self._sources.get(kind)
            others = other_locations(target, current or given, moving)
            if len(others) > 1:
                raise Conflict(
                    f"The {kind} are partly moved from {describe(others[0])} to {describe(others[1])}. "
                    f"Run `airwing migrate` with the settings of either, before you move them to {describe(target)}."
                )
            if given and given not in (target, *others):
                others.append(given)
            moves += [Move(kind, source, target) for source in others]
        return moves

    def unrecorded(self) -> list[Kind]:
        """The kinds that are only assumed to be in the user's own store, for lack of a record."""
        kinds: list[Kind] = [kind for kind in KINDS if self._record.read(kind)[0] is None and kind not in self._sources]
        return [kind for kind in kinds if is_own(self._locations.wanted(kind, create=False))]

    def record_only(self) -> None:
        """Record the stores that the settings name, and leave all data where it is."""
        with self._record.lock():
            for kind in KINDS:
                self._record.settle(kind, self._locations.wanted(kind))

    def run(self) -> list[tuple[Move, int]]:
        """Each move that was made, with its number of items."""
        with self._record.lock() as require_lock:
            if moves := self.plan(create=True):
                self._require_no_workers()
            moves = [move for move in moves if not self._abandon(move)]
            for move in moves:
                self._require_separate_stores(move)
            return [(move, self._move(move, require_lock)) for move in moves]

    def _require_no_workers(self) -> None:
        if workers := self._locations.connection.thread.wait(self._sessions.workers()):
            raise Conflict(
                f"Stop all workers first; {len(workers)} still run, such as {workers[0].id}. Their jobs will wait. "
                "A worker that was killed counts as running until its lease ends."
            )

    def _open(self, move: Move) -> tuple[Mover, Any]:
        return MOVERS[move.kind](self._locations.open(move.kind, move.source)), self._locations.open_wanted(move.kind)

    def _abandon(self, move: Move) -> bool:
        """Go back from a store that cannot be listed. That needs no copy if nothing has been deleted yet."""
        if self._record.read(move.kind) != (move.target, move.source):
            return False
        try:
            self._open(move)[0].units()
        except ConfigError as error:
            if self._record.is_split(move.kind):
                raise ConfigError(f"{error} Some {move.kind} are only there now, so finish the move to it.") from None
            self._record.settle(move.kind, move.target)
            return True
        return False

    def _require_separate_stores(self, move: Move) -> None:
        """If the new store wraps the old one, deleting the original would delete the copy."""
        source, target = self._open(move)
        probe, writer = f"airwing-probe-{secrets.token_hex(8)}", MOVERS[move.kind](target)
        try:
            before = set(source.units())
        except ConfigError as error:
            raise ConfigError(f"{error} To leave what it holds behind, run `airwing migrate --record-only`.") from None
        writer.write_probe(probe)
        try:
            appeared = set(source.units()) - before
        finally:
            writer.delete(probe)
        # By what came and went, since a wrapper may rename the probe, and a client may be adding units.
        if probe in appeared or (appeared and appeared - set(source.units())):
            raise ConfigError(
                f"{describe(move.target)} and {describe(move.source)} keep their {move.kind} in the same place. "
                "If the new store can read what is there, run `airwing migrate --record-only`."
            )

    def _move(self, move: Move, require_lock: Callable[[], None]) -> int:
        source, target = self._open(move)
        self._record.begin_move(move.kind, move.source, move.target)
        wait_for_other_processes()
        self._require_no_workers()

        def delete(copies: Any, unit: str, tick: Tick) -> None:
            source.verify(unit, copies, tick)  # again, in case the unit has changed since it was copied
            require_lock()
            self._record.begin_deleting(move.kind)
            source.delete(unit)

        items = 0
        # A write that was under way, or one by a client of 0.1, may add a unit meanwhile.
        while units := sorted(set(source.units())):
            items += self._each(f"Copying {move.kind}", units, lambda unit, tick: source.copy(unit, target, tick))
            # Through a store that is opened anew, so that its cache or buffer cannot answer for it.
            self._each(f"Deleting old {move.kind}", units, partial(delete, self._locations.open_wanted(move.kind)))
            if source.is_empty():
                break
        require_lock()
        self._record.settle(move.kind, move.target)
        return items

    def _each(self, step: str, units: Sequence[str], work: Callable[[str, Tick], None]) -> int:
        """Run `work` on each unit, and count its ticks. The first error, or Ctrl-C, stops the rest."""
        done = items = 0
        stopped, counting = threading.Event(), threading.Lock()

        def tick() -> None:
            nonlocal items
            if stopped.is_set():
                raise InterruptedError
            with counting:
                items += 1
                self._progress(step, done, len(units), items)

        def run(unit: str) -> None:
            work(unit, tick)

        pool = ThreadPoolExecutor(THREADS, thread_name_prefix="airwing-migrate")
        try:
            for start in range(0, len(units), _QUEUED_UNITS):
                for _ in pool.map(run, units[start : start + _QUEUED_UNITS]):
                    done += 1
                    self._progress(step, done, len(units), items)
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
        return items
