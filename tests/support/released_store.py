"""A session store with only the methods of 0.1: `AIRWING_SESSION_STORE=support.released_store:make`."""

import os

from airwing.stores import RedisSessionStore, SessionStore


class ReleasedStore:
    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        if not hasattr(SessionStore, name):
            raise AttributeError(name)
        return getattr(self._inner, name)


def make():
    return ReleasedStore(RedisSessionStore(os.environ["AIRWING_REDIS_URL"], namespace=os.environ["AIRWING_NAMESPACE"]))
