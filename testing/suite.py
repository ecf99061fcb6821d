"""What the conformance suites need from a test runner, so that importing them needs none."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Callable, Coroutine, Generator
from contextlib import contextmanager
from typing import Any, TypeVar

S = TypeVar("S")


@contextmanager
def raises(kind: type[Exception]) -> Generator[None]:
    try:
        yield
    except kind:
        return
    raise AssertionError(f"{kind.__name__} was not raised")


def on_a_loop(test: Callable[[S], Coroutine[Any, Any, None]]) -> Callable[[S], None]:
    @functools.wraps(test)
    def run(self: S) -> None:
        asyncio.run(test(self))

    return run
