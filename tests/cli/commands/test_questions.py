"""`airwing jobs` with its filters, `airwing sessions` and `airwing usage`."""

import csv

from airwing.client.blocking import THREAD
from airwing.records import Usage
from airwing.stores.redis.sessions import RedisSessionStore
from airwing.testing.session_rig import Rig


def test_jobs_are_filtered_and_sessions_listed(airwing, fleet):
    assert "No sessions." in airwing("sessions").err
    refund = fleet.client.submit("Refund \x1b[31m order 7", session="one", metadata={"user": 42, "plan": "pro"})
    fleet.client.submit("Hello", session="two", metadata={"user": "42"})
    for options in (["--text", "REFUND"], ["--metadata", "user:=42", "--metadata", "plan=pro", "--since", "12h"]):
        assert [job["id"] for job in airwing.json("jobs", *options)] == [refund.id]
    assert airwing.json("jobs", "--until", "7d") == airwing.json("jobs", "--since", "9000-01-01") == []
    assert [session["id"] for session in airwing.json("sessions")] == ["two", "one"]
    table = airwing("sessions").out
    assert "Refund \\x1b[31m order 7" in table and "queued" in table
    assert "Raise --limit" in airwing("sessions", "-n", "1").err

    for arguments, words in [
        (["jobs", "--since", "7 days"], "--since takes a time ago"),
        (["usage", "--until", "9" * 30 + "d"], "--until takes a time ago"),
        (["jobs", "--metadata", "a=x", "--metadata", "a=y"], "twice"),
        (["usage", "--by", "day,tool"], "Unknown dimension 'tool'"),
        (["usage", "--json", "--csv"], "one of --json and --csv"),
        (["sessions", "--json", "todos", "one"], "options after `todos`"),
    ]:
        assert words in airwing(*arguments, code=2).err


def test_usage_keeps_text_as_text_and_an_unknown_price_visible(airwing, connection):
    assert "No usage." in airwing("usage").err
    assert airwing("usage", "--csv").out.startswith('"day","agent","calls",')
    models = ["\t+1", "=1+1;@x", "esc\x1b]0;t\x07", "\uff1d2"]

    async def spend():
        holder = await Rig(RedisSessionStore(connection)).start("a", agent="-a")
        calls = [(model, Usage(input_tokens=1_000, cost=None if "esc" in model else 0.5)) for model in models]
        await holder.succeed(model_calls=calls)

    THREAD.wait(spend())
    rows = list(csv.DictReader(airwing("usage", "--by", "model", "--by", "agent", "--csv").out.splitlines()))
    assert [row["model"] for row in rows] == ["' +1", "'=1+1;@x", "esc\\x1b]0;t\\x07", "'\uff1d2"]
    assert [(row["agent"], row["cost"], row["unpriced_tokens"]) for row in rows[1:3]] == [
        ("'-a", "0.5", "0"),
        ("'-a", "", "1000"),
    ]
    printed = airwing("usage", "--since", "7d")
    assert "$1.50 + unknown" in printed.out and "No price was known for 1,000 tokens" in printed.err
    assert "\x1b" not in airwing("usage", "--by", "model").out
    assert [(row["cost"], row["known_cost"]) for row in airwing.json("usage", "--by", "")] == [(None, 1.5)]
