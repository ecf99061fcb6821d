"""The conformance suites, on each store that ships."""

import pytest

from airwing.stores.memory.blobs import InMemoryBlobStore
from airwing.stores.memory.sessions import InMemorySessionStore
from airwing.stores.redis.blobs import RedisBlobStore
from airwing.stores.redis.sessions import RedisSessionStore
from airwing.testing import (
    InputRewriterSuite,
    ListerSuite,
    ProgressFeedSuite,
    SnapshotKeeperSuite,
    UsageKeeperSuite,
    WaitKeeperSuite,
)
from airwing.testing.blob_suite import BlobRemoverSuite, BlobStoreSuite
from airwing.testing.call_gate_suite import CallGateSuite
from airwing.testing.scheduler_suite import SchedulerSuite
from airwing.testing.session_filter_suite import FilterKeeperSuite
from airwing.testing.session_suite import SessionStoreSuite
from airwing.testing.unread_suite import UnreadKeeperSuite


class OnRedis:
    @pytest.fixture(autouse=True)
    def _link(self, connection):
        self.connection = connection


class TestSessionsInMemory(SessionStoreSuite):
    def make_store(self):
        return InMemorySessionStore()


class TestSessionsOnRedis(OnRedis, SessionStoreSuite):
    def make_store(self):
        return RedisSessionStore(self.connection)


class TestSchedulerInMemory(SchedulerSuite):
    def make_store(self):
        return InMemorySessionStore()


class TestSchedulerOnRedis(OnRedis, SchedulerSuite):
    def make_store(self):
        return RedisSessionStore(self.connection)


class TestCallGateInMemory(CallGateSuite):
    def make_store(self):
        return InMemorySessionStore()


class TestCallGateOnRedis(OnRedis, CallGateSuite):
    def make_store(self):
        return RedisSessionStore(self.connection)


class TestUnreadInMemory(UnreadKeeperSuite):
    def make_store(self):
        return InMemorySessionStore()


class TestUnreadOnRedis(OnRedis, UnreadKeeperSuite):
    def make_store(self):
        return RedisSessionStore(self.connection)


class TestFiltersInMemory(FilterKeeperSuite):
    def make_store(self):
        return InMemorySessionStore()


class TestFiltersOnRedis(OnRedis, FilterKeeperSuite):
    def make_store(self):
        return RedisSessionStore(self.connection)


class TestWaitsAndInputsInMemory(WaitKeeperSuite, ProgressFeedSuite, InputRewriterSuite):
    def make_store(self):
        return InMemorySessionStore()


class TestWaitsAndInputsOnRedis(OnRedis, WaitKeeperSuite, ProgressFeedSuite, InputRewriterSuite):
    def make_store(self):
        return RedisSessionStore(self.connection)


class TestQuestionsAndSnapshotsInMemory(ListerSuite, SnapshotKeeperSuite, UsageKeeperSuite):
    def make_store(self):
        return InMemorySessionStore()


class TestQuestionsAndSnapshotsOnRedis(OnRedis, ListerSuite, SnapshotKeeperSuite, UsageKeeperSuite):
    def make_store(self):
        return RedisSessionStore(self.connection)


class TestBlobsInMemory(BlobStoreSuite, BlobRemoverSuite):
    def make_store(self):
        return InMemoryBlobStore()


class TestBlobsOnRedis(OnRedis, BlobStoreSuite, BlobRemoverSuite):
    def make_store(self):
        return RedisBlobStore(self.connection)
