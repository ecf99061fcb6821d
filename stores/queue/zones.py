"""Checking the name of a schedule's time zone."""

from __future__ import annotations

import re
from difflib import get_close_matches
from functools import cache
from zoneinfo import available_timezones

from ...records import InvalidInput, bounds

# EST and MST are IANA names, of zones that have no daylight saving. Most who type them mean one that has.
_ABBREVIATIONS = {
    abbreviation: zone
    for zone, abbreviations in {
        "America/New_York": "et est edt",
        "America/Chicago": "ct cst cdt",
        "America/Denver": "mt mst mdt",
        "America/Los_Angeles": "pt pst pdt",
        "Europe/London": "bst",
        "Europe/Paris": "cest",
        "UTC": "z",
    }.items()
    for abbreviation in abbreviations.split()
}
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])(\d\d?)(?::?(\d\d))?")
_ADVICE = "Use the IANA name of a place, such as Europe/Paris, so that the schedule follows its daylight saving."


def check_zone(given: object) -> str:
    """The zone's name as IANA spells it."""
    name = bounds.check_name("timezone", given).strip()
    if zone := _zones().get(name.lower()):
        return zone
    guess = _guess(name.lower())
    raise InvalidInput(f"Unknown timezone {name!r}.{f' Did you mean {guess!r}?' if guess else ''} {_ADVICE}")


def _guess(name: str) -> str | None:
    """Never by the likeness of short names, which would offer MST for PST, and GMT+0 for GMT+2."""
    if name in _ABBREVIATIONS:
        return _ABBREVIATIONS[name]
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("00")
        inverted = "-" if sign == "+" else "+"  # as IANA writes it
        return _zones().get(f"etc/gmt{inverted}{int(hours)}") if minutes == "00" else None
    cities = {key.rpartition("/")[2]: zone for key, zone in sorted(_zones().items(), reverse=True) if "/" in key}
    near = get_close_matches(name.rpartition("/")[2].replace(" ", "_"), cities, n=1, cutoff=0.8)
    return cities[near[0]] if near else None


@cache
def _zones() -> dict[str, str]:
    # `localtime` differs from host to host. conda lists it as `build/etc/localtime`.
    misleading = {"localtime", "factory", *_ABBREVIATIONS}
    return {name.lower(): name for name in available_timezones() if name.lower().rpartition("/")[2] not in misleading}
