"""A cron expression in a time zone, and which of its ticks get a job."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from ...records import InvalidInput, bounds
from ...records.schedules import CATCH_UP_SECONDS
from .zones import check_zone

_MAX_CHARS = 1_000
_EXAMPLE = "Write minute, hour, day of the month, month and day of the week, such as '30 9 * * MON-FRI'."
_LONGEST_STEPS = {"minute": 60, "hour": 24, "day-of-month": 31, "month": 12, "day-of-week": 7}
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True, slots=True)
class Cron:
    """A cron expression in a time zone. Times are in milliseconds. Daylight saving works as in Debian's cron."""

    expression: str
    timezone: str

    @classmethod
    def checked(cls, expression: object, timezone: object) -> Self:
        text = " ".join(bounds.check_text("cron expression", expression, _MAX_CHARS).split())
        cron = cls(text.replace(", ", ","), check_zone(timezone))
        if cron.expression.lower() not in _NICKNAMES:
            _check_fields(cron.expression)
        try:
            cron.next_after(round(datetime.now(UTC).timestamp() * 1000))
        except CronSimError as error:
            advice = f"{_EXAMPLE} A name has three letters, and a range cannot wrap around: write 22-23,0-2."
            raise InvalidInput(f"{error} in the cron expression {cron.expression!r}. {advice}") from None
        return cron

    def next_after(self, millis: int) -> int:
        return next(self._ticks_after(millis))

    def catch_up(self, due: int, now: int) -> tuple[int, int, int]:
        """The tick that gets the next job, the tick that follows it, and how many are missed before it.

        A tick is missed if it is over `CATCH_UP_SECONDS` late, and a later one is due too.
        """
        ticks, missed = self._ticks_after(due), 0
        while (following := next(ticks)) <= now and now - due > CATCH_UP_SECONDS * 1000:
            due, missed = following, missed + 1
        return due, following, missed

    def _ticks_after(self, millis: int) -> Iterator[int]:
        start = datetime.fromtimestamp(millis // 1000, ZoneInfo(self.timezone))
        for tick in CronSim(_for_cronsim(self.expression), start):
            # From within an hour that repeats, cronsim gives a fixed time's first occurrence, which has passed.
            if (following := round(tick.timestamp() * 1000)) > millis:
                yield (millis := following)
        raise InvalidInput(f"No day matches the cron expression {self.expression!r}.")


def _check_fields(expression: str) -> None:
    # A sixth field is seconds in some dialects and years in others, and is first in some and last in others.
    if len(fields := expression.split()) != len(_LONGEST_STEPS):
        advice = "There is none for seconds, years or a zone, and Sunday is 0."
        if len(fields) < len(_LONGEST_STEPS):
            advice = f"Or use one of {', '.join(_NICKNAMES)}."
        raise InvalidInput(f"The cron expression {expression!r} must have five fields. {_EXAMPLE} {advice}")
    for field, (name, longest) in zip(fields, _LONGEST_STEPS.items(), strict=True):
        if any(int(step) > longest for step in re.findall(r"/([0-9]+)", field)):  # `*/90` would tick every hour
            raise InvalidInput(
                f"Bad {name} in the cron expression {expression!r}. A step counts within its own field, so it can be "
                f"up to {longest}. List the times instead."
            )


def _for_cronsim(expression: str) -> str:
    """Translate what other crons accept: nicknames, `?` for any day, and a range that ends on Sunday."""
    minute, hour, day, month, weekday = _NICKNAMES.get(expression.lower(), expression).upper().split()
    weekday = re.sub(r"(?<!SUN)(?<!0)-(SUN|0)\b", "-7", weekday)
    return " ".join([minute, hour, "*" if day == "?" else day, month, "*" if weekday == "?" else weekday])
