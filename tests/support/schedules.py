"""Making a schedule's ticks fall due without waiting for them."""

from airwing.cli.connection import backend
from airwing.client.blocking import THREAD
from airwing.records.tenants import qualify

YEARLY = "0 0 1 1 *"


def make_due(client, name, seconds_ago=1):
    """Move the schedule's next tick back to so long ago."""
    own = backend(client)
    connection, stored = own.fleet.stores.sessions._connection, qualify(own.tenant, name)
    at = THREAD.wait(own.stores.sessions.schedules.now()) // 1000 * 1000 - 1000 * seconds_ago
    connection.call("HSET", connection.keys("schedule", stored), "due", at)
    connection.call("ZADD", connection.keys("schedules-due"), at, stored)
