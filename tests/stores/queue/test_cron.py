import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airwing.records import InvalidInput
from airwing.stores.queue import zones
from airwing.stores.queue.cron import Cron

MINUTE = 60_000


def millis(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def ticks(expression, zone, start, count):
    """Each from the one before, as workers find them."""
    cron, at, found = Cron.checked(expression, zone), millis(start), []
    for _ in range(count):
        at = cron.next_after(at)
        found.append(f"{datetime.fromtimestamp(at / 1000, ZoneInfo(zone)):%d %H:%M%z}"[:-2])
    return found


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-27T00:00Z", ["27 02:30+01", "28 03:00+02", "29 02:30+02"]),
        ("30 2 * * *", "2027-10-30T00:00Z", ["30 02:30+02", "31 02:30+02", "01 02:30+01"]),
        ("30 2 * * *", "2027-10-31T02:10+01:00", ["01 02:30+01"]),
        ("0,30 2,3 * * *", "2027-03-28T00:00Z", ["28 03:00+02", "28 03:30+02", "29 02:00+02"]),
        ("30 * * * *", "2027-03-28T00:00Z", ["28 01:30+01", "28 03:30+02"]),
        ("30 * * * *", "2027-10-31T00:00Z", ["31 02:30+02", "31 02:30+01", "31 03:30+01"]),
    ],
)
def test_a_fixed_time_ticks_once_and_an_interval_keeps_its_pace_as_the_clocks_change(expression, start, expected):
    assert ticks(expression, "Europe/Paris", start, len(expected)) == expected


@settings(max_examples=10)
@given(
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "America/Santiago", "Africa/Casablanca", "UTC"]),
    st.integers(0, 23),
    st.sampled_from([0, 15, 30, 59]),
)
def test_a_daily_schedule_ticks_once_for_each_day_of_a_year(zone, hour, minute):
    start = datetime(2027, 1, 1, tzinfo=ZoneInfo(zone)) - timedelta(seconds=1)
    assert ticks(f"{minute} {hour} * * *", zone, start.astimezone(UTC).isoformat(), 366)[-1][:8] == (
        f"01 {hour:02}:{minute:02}"
    )


@pytest.mark.parametrize(
    ("expression", "late", "expected"),
    [
        ("* * * * *", 0, (0, 1, 0)),
        ("* * * * *", 10, (0, 1, 0)),
        ("* * * * *", 60, (50, 51, 50)),
        ("@hourly", 59, (0, 60, 0)),
        ("@hourly", 150, (120, 180, 2)),
        ("@hourly", 125, (120, 180, 2)),
    ],
)
def test_after_an_outage_the_latest_tick_and_those_of_the_last_ten_minutes_get_a_job(expression, late, expected):
    due = millis("2027-01-01T00:00Z")
    at, following, missed = Cron(expression, "UTC").catch_up(due, due + late * MINUTE)
    assert ((at - due) // MINUTE, (following - due) // MINUTE, missed) == expected


def test_an_expression_is_read_as_people_type_it():
    assert Cron.checked(" 0\t9  * jan mon-Fri\r\n", "europe/paris ") == Cron("0 9 * jan mon-Fri", "Europe/Paris")
    assert ticks("@Daily", "UTC", "2027-01-01T00:00Z", 1) == ["02 00:00+00"]
    for expression, days in {
        "0 0 ? * sat-sun": [2, 3, 9],
        "0 0 * * 6-0": [2, 3, 9],
        "0 0 * * SUN-SUN": [3, 10, 17],
        "0 0 * * MON, WED": [4, 6, 11],
        "*/60 */24 5,6,7 * ?": [5, 6, 7],
    }.items():
        assert [int(tick[:2]) for tick in ticks(expression, "UTC", "2027-01-01T00:00Z", 3)] == days, expression


def test_a_bad_expression_is_refused_with_its_cause():
    for expression, message in {
        "0 0 9 * * ?": "five fields.* none for seconds",
        "@reboot": "five fields.*@daily",
        "0 25 * * *": "Bad hour",
        "0 22-2 * * *": "Bad hour.* cannot wrap",
        "0 9 * * Monday": "Bad day-of-week.* three letters",
        "*/90 * * * *": "Bad minute.* up to 60",
        "0 0 */45 * *": "Bad day-of-month.* up to 31",
        "0 0 31 2 *": "Bad day-of-month",
        "0 0 */31 2 1#5": "No day matches",
        "": "empty",
        9: "must be a string",
    }.items():
        with pytest.raises(InvalidInput, match=message):
            Cron.checked(expression, "UTC")


def test_a_bad_zone_is_refused_with_the_one_that_was_meant_and_no_other():
    for zone, meant in {
        "Europe/Pariss": "Europe/Paris",
        "new york": "America/New_York",
        "EST": "America/New_York",
        "PST": "America/Los_Angeles",
        "UTC+2": "Etc/GMT-2",
        "-05:00": "Etc/GMT+5",
        **dict.fromkeys(["IST", "GMT+5:30", "../../etc/passwd", "localtime"]),
    }.items():
        with pytest.raises(InvalidInput, match="IANA") as caught:
            Cron.checked("@daily", zone)
        assert re.findall("Did you mean '(.*)'", str(caught.value)) == ([meant] if meant else [])


def test_a_hosts_own_zone_is_refused_in_any_folder(monkeypatch):
    monkeypatch.setattr(zones, "available_timezones", lambda: {"Europe/Paris", "build/etc/localtime"})
    monkeypatch.setattr(zones, "_zones", zones._zones.__wrapped__)
    assert zones.check_zone("europe/paris") == "Europe/Paris"
    with pytest.raises(InvalidInput, match="Unknown timezone"):
        zones.check_zone("build/etc/localtime")
