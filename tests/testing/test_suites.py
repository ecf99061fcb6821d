"""A suite passes only a store whose optional methods Airwing would really use."""

import pytest

from airwing import testing
from airwing.records import ConfigError
from airwing.stores import InMemoryBlobStore, InMemoryDocumentStore, InMemorySessionStore

REQUIRED = ("BlobStoreSuite", "DocumentStoreSuite", "NoteStoreSuite", "SandboxSuite", "SessionStoreSuite")
OPTIONAL = [name for name in testing.__all__ if name.endswith("Suite") and name not in REQUIRED]
STOCK = {"Blob": InMemoryBlobStore, "Metadata": InMemoryDocumentStore, "Vector": InMemoryDocumentStore}


class Forwarding:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


@pytest.mark.parametrize("name", OPTIONAL)
def test_a_wrapper_that_only_forwards_fails_the_suite_of_an_optional_protocol(name):
    stock = next((kind for prefix, kind in STOCK.items() if name.startswith(prefix)), InMemorySessionStore)
    suite = type("Mine", (getattr(testing, name),), {"make_store": lambda _: Forwarding(stock())})()
    with pytest.raises((AssertionError, ConfigError), match=rf"method|must define|implement .*{name[:-5]}"):
        getattr(suite, next(test for test in dir(suite) if test.startswith("test_")))()
