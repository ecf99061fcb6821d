"""Airwing's own session stores pass the `SessionImporter` suite."""

import pytest

from airwing.stores import InMemorySessionStore, RedisSessionStore
from airwing.testing import SessionImporterSuite


class TestInMemory(SessionImporterSuite):
    def make_store(self):
        return InMemorySessionStore()


class TestOnRedis(SessionImporterSuite):
    @pytest.fixture(autouse=True)
    def _link(self, connection):
        self.connection = connection

    def make_store(self):
        return RedisSessionStore(self.connection)
