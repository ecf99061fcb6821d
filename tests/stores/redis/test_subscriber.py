from airwing.stores.protocols import signals
from airwing.stores.redis import subscriber
from airwing.stores.redis.sessions import RedisSessionStore
from support.proxy import Proxy


async def test_a_subscription_that_goes_silent_is_replaced(redis_server, namespace, monkeypatch):
    monkeypatch.setattr(subscriber, "_QUIET_SECONDS", 0.1)
    monkeypatch.setattr(signals, "RECHECK_SECONDS", 60)
    with Proxy(redis_server.port) as proxy, RedisSessionStore(proxy.url, namespace=namespace).watch("a") as watch:
        assert await watch.wait()  # each new subscription wakes its watchers
        proxy.forget()
        assert await watch.wait()
