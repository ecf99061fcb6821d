"""Checking whether a store implements an optional Protocol."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

from ...records import ConfigError

P = TypeVar("P")


@cache
def methods_of(protocol: type) -> tuple[str, ...]:
    return tuple(name for name, member in vars(protocol).items() if callable(member) and not name.startswith("_"))


def probe(protocol: type[P], *methods: str) -> Callable[[object], P | None]:
    """A function that returns a store if it has all of the Protocol's methods, or the `methods` given. Otherwise None.

    It looks at the store's class, so that a wrapper which forwards unknown names is never bypassed.
    """
    names = methods or methods_of(protocol)
    return lambda store: cast("P", store) if all(callable(getattr(type(store), n, None)) for n in names) else None


def requirement(protocol: type[P], problem: str) -> Callable[[object], P]:
    """As `probe`, for a session store, but the function raises a ConfigError that states the store's `problem`."""
    find = probe(protocol)

    def require(store: object) -> P:
        if (found := find(store)) is None:
            advice = f"Make it implement airwing.stores.{protocol.__name__}."
            raise ConfigError(f"The session store {type(store).__name__} {problem}. {advice}")
        return found

    return require
