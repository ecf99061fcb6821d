"""In-process notifications: wake the coroutines that wait for a change, on whichever loop they run."""

# pyright: reportPrivateUsage=false
from __future__ import annotations

import asyncio
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

RECHECK_SECONDS = 5.0
_KEPT_SIGNALS = 256


class Signal(NamedTuple):
    """A wake-up that a watch has received."""

    topic: str
    data: bytes


class Watch:
    """One coroutine's subscription to some topics. `Signals.watch` makes it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._signalled = False
        self._waiters: list[asyncio.Future[bool]] = []
        self._received = deque[Signal](maxlen=_KEPT_SIGNALS)

    def wake(self) -> None:
        _wake_on(self._loop, [(self, Signal("", b""))])

    async def wait(self) -> bool:
        """Wait for a signal since the last wait. False if none came for `RECHECK_SECONDS`."""
        if not (signalled := self._signalled):
            self._waiters.append(waiter := self._loop.create_future())
            timer = self._loop.call_later(RECHECK_SECONDS, _resolve, waiter, False)
            try:
                signalled = await waiter
            finally:
                timer.cancel()
                self._waiters.remove(waiter)
        self._signalled = self._signalled and not signalled
        return signalled

    def _receive(self, signal: Signal) -> None:
        self._received.append(signal)
        self._signalled = True
        for waiter in self._waiters:
            _resolve(waiter, True)


def _resolve(waiter: asyncio.Future[bool], signalled: bool) -> None:
    if not waiter.done():
        waiter.set_result(signalled)


def _wake_on(loop: asyncio.AbstractEventLoop, deliveries: Sequence[tuple[Watch, Signal]]) -> None:
    def deliver() -> None:
        for watch, signal in deliveries:
            watch._receive(signal)

    with suppress(RuntimeError):  # the loop has closed
        loop.call_soon_threadsafe(deliver)


def send_together(signals: Signals, sent: Iterable[Signal]) -> None:
    """Wake the watchers of each signal's topic. Each of their loops is interrupted once, which is most of the cost."""
    by_loop = defaultdict[asyncio.AbstractEventLoop, list[tuple[Watch, Signal]]](list)
    with signals._lock:
        for signal in sent:
            for watch in tuple(signals._watchers.get(signal.topic, ())):
                by_loop[watch._loop].append((watch, signal))
    for loop, deliveries in by_loop.items():
        _wake_on(loop, deliveries)


def take_signals(watch: Watch) -> list[Signal]:
    """The signals since the last call. If older ones may have been dropped, the first has an empty topic."""
    received = getattr(watch, "_received", deque[Signal]())  # a store's own kind of watch may keep none
    signals = [received.popleft() for _ in range(len(received))]
    return [Signal("", b""), *signals] if len(signals) == _KEPT_SIGNALS else signals


class Signals:
    """The watchers of one process, by topic. Safe across threads. `topic in signals` says whether one is watched.

    A signal may be spurious or lost: a watcher reads the store again at least every 5 seconds.
    A session store sends these topics:

        job:<id>      the job has new events, or a new status
        end:<id>      it has ended
        draft:<id>    its draft has grown
        group:<name>  a job of the group has ended
        worker:<id>   one of the worker's leases was revoked
        changes       the feed of status changes has grown
    """

    def __init__(self, on_change: Callable[[str], object] | None = None) -> None:
        """`on_change` is called with a topic that has gained its first watcher or lost its last."""
        self._on_change: Callable[[str], object] = on_change or (lambda _: None)
        self._watchers: dict[str, set[Watch]] = {}
        self._lock = threading.RLock()  # reentrant: the garbage collector may close a watch at any moment

    @contextmanager
    def watch(self, *topics: str) -> Generator[Watch]:
        watch = Watch()
        with self._lock:
            for topic in set(topics):
                self._watchers.setdefault(topic, set()).add(watch)
                if len(self._watchers[topic]) == 1:
                    self._on_change(topic)
        try:
            yield watch
        finally:
            with self._lock:
                for topic in set(topics):
                    self._watchers[topic].discard(watch)
                    if not self._watchers[topic]:
                        del self._watchers[topic]
                        self._on_change(topic)

    def send(self, topic: str) -> None:
        """Wake the topic's watchers in this process."""
        send_together(self, [Signal(topic, b"")])

    def topics(self) -> set[str]:
        with self._lock:
            return set(self._watchers)

    def __contains__(self, topic: str) -> bool:
        return topic in self._watchers
