"""How the conformance suites check a store and report a failure, with no help from a test runner."""

from __future__ import annotations

import asyncio
import functools
import inspect
import linecache
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

S = TypeVar("S", bound=type)
T = TypeVar("T")


def equal(got: object, expected: Any) -> None:
    __tracebackhide__ = True  # pytest then shows the caller's line
    if got != expected:
        raise AssertionError(f"expected {expected!r:.400}, got {got!r:.400}")


def true(got: object) -> None:
    __tracebackhide__ = True
    if not got:
        raise AssertionError(f"expected a true value, got {got!r:.400}")


def false(got: object) -> None:
    __tracebackhide__ = True
    if got:
        raise AssertionError(f"expected an empty or false value, got {got!r:.400}")


@contextmanager
def raises(kind: type[BaseException]) -> Generator[None]:
    try:
        yield
    except kind:
        return
    raise AssertionError(f"expected {kind.__name__}, but nothing was raised")


def recognized(store: T, protocol_of: Callable[[object], object]) -> T:
    """The store, if Airwing's own check, such as `lister_of`, finds the optional Protocol on it."""
    if not protocol_of(store):
        raise AssertionError(
            f"{type(store).__name__} must define the Protocol's methods itself: "
            "Airwing does not use those that `__getattr__` forwards"
        )
    return store


def states_rules(*fixtures: Callable[[Any], object]) -> Callable[[S], S]:
    """Put each test's docstring, which is its rule, in any failure of that test. Run the async tests on a new loop.

    Each fixture is a function of the suite. It is called for every test, which gets the result as an argument.
    """

    def decorate(suite: S) -> S:
        for name, test in list(vars(suite).items()):
            if name.startswith("test_"):
                setattr(suite, name, _stating_its_rule(test, fixtures))
        return suite

    return decorate


def _stating_its_rule(test: Callable[..., Any], fixtures: Sequence[Callable[[Any], object]]) -> Callable[[Any], None]:
    rule = "Rule: " + " ".join((test.__doc__ or test.__name__).split())

    def call(self: object) -> Any:
        return test(self, *(fixture(self) for fixture in fixtures))

    async def call_on_loop(self: object) -> None:  # a store's constructor may need the running loop
        await call(self)

    @functools.wraps(test)
    def run(self: object) -> None:
        try:
            if inspect.iscoroutinefunction(test):
                asyncio.run(call_on_loop(self))
            else:
                call(self)
        except AssertionError as error:
            error.args = (f"{rule}\nCheck: {_failed_line(error, test.__name__)}\nFound: {error}",)
            raise
        except Exception as error:
            error.add_note(rule)
            raise

    vars(run)["__signature__"] = inspect.signature(call)  # or pytest would look for fixtures of its own
    return run


def _failed_line(error: Exception, test_name: str) -> str:
    frame = next((frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == test_name), None)
    if not frame:
        return "the test's setup"
    lines = linecache.getlines(frame.filename)[(frame.lineno or 1) - 1 : frame.end_lineno]
    return " ".join(map(str.strip, lines))
