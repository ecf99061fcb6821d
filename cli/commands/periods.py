"""The options `--since` and `--until`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from typer import Option

_AGO = re.compile(r"([0-9]+(?:\.[0-9]+)?)([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 7 * 86_400}


def time_option(what: str) -> Any:
    return Option(metavar="TIME", help=f"{what} 12h or 7d ago, or a date or an ISO time, in UTC unless it has a zone.")


def parse_period(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    now = datetime.now(UTC)
    return _parse("--since", since, now), _parse("--until", until, now)


def _parse(option: str, text: str | None, now: datetime) -> datetime | None:
    from ...records import InvalidInput
    from ...records.queries import check_moment

    if text is None:
        return None
    try:
        if ago := _AGO.fullmatch(text.strip()):
            return now - timedelta(seconds=float(ago[1]) * _SECONDS[ago[2]])
        return check_moment(option, text)
    except (InvalidInput, OverflowError):
        raise InvalidInput(
            f"{option} takes a time ago (30m, 12h, 7d, 2w), a date (2026-03-01) or a time (2026-03-01T09:30Z), "
            f"not {text!r:.60}."
        ) from None
