"""Stores of a user's own, for dotted paths. They keep their data in the test's Redis, under another namespace."""

import os

from airwing.stores import InMemoryBlobStore, RedisBlobStore, RedisDocumentStore, RedisNoteStore
from airwing.stores.redis.connection import RedisConnection


def _connection(suffix="-own"):
    return RedisConnection(os.environ["AIRWING_REDIS_URL"], os.environ["AIRWING_NAMESPACE"] + suffix)


def blobs():
    return RedisBlobStore(_connection())


def documents():
    return RedisDocumentStore(_connection())


class Notes(RedisNoteStore):
    def __init__(self, notebook, max_notes):
        super().__init__(notebook, _connection(), max_notes)

    @classmethod
    def notebooks(cls):
        return _connection().scan_names("notes")


class ReleasedBlobs:
    """Has only 0.1's methods."""

    def __init__(self):
        store = blobs()
        self.put, self.get, self.delete = store.put, store.get, store.delete


class WrapsTheStockBlobs:
    def __init__(self):
        store = RedisBlobStore(_connection(""))
        self.put = lambda scope, name, data: store.put(f"x{scope}", name, data)
        self.get = lambda scope, name: store.get(f"x{scope}", name)
        self.delete = lambda scope: store.delete(f"x{scope}")


class Forgets(InMemoryBlobStore):
    pass
