"""The connections to one Redis, and the translation of redis-py's errors into Airwing's."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import redis
import redis.asyncio
import redis.asyncio.retry
import redis.retry
from redis import exceptions
from redis.backoff import ExponentialBackoff

from ...records import ConfigError, StoreUnavailable, UnsupportedVersion
from ...records.errors import StoreFull
from ..loop_thread import LoopThread, PerProcess
from .address import Address, parse_address
from .batches import Argument as Argument
from .batches import Batcher
from .keys import FORMAT_VERSION, Keys, glob_escape

_CONNECTIONS = 32
_CONNECT_SECONDS = 3
_REPLY_SECONDS = 10
_REPLICA_MILLIS = 3_000
# These errors stop after a restart, a failover, a slow script, or once memory or disk is freed.
_TRANSIENT = re.compile("BUSY |LOADING|MASTERDOWN|MISCONF|NOREPLICAS|OOM |READONLY|UNBLOCKED|WAIT cannot")
# From ElastiCache Serverless, Dragonfly, Kvrocks and their like. The session scripts work out their keys as they run.
_KEYS_REFUSED = re.compile(
    r"without (?:any )?(?:input )?keys|at least (?:one|1) (?:input )?key|undeclared key|allowed keys|keys array", re.I
)
_SCRIPTS_REFUSED = re.compile(r"(?:unknown|unsupported|disabled) command\W+eval|scripting is (?:disabled|not)", re.I)
# Reconnect on READONLY too: a demoted primary keeps its connections, while its address may lead to the new one.
_RECONNECT_ON = (exceptions.ConnectionError, exceptions.ReadOnlyError)
_CLUSTER_ERRORS = (exceptions.ClusterError, exceptions.AskError, exceptions.ClusterCrossSlotError)


class Script:
    """The named files of `lua/`, joined into one script, with each of `constants` replaced by its value."""

    def __init__(self, *names: str, constants: Mapping[str, int] | None = None) -> None:
        folder = files(__package__ or "") / "lua"
        constants = {"FORMAT_VERSION": FORMAT_VERSION, **(constants or {})}
        text = "\n".join((folder / f"{name}.lua").read_text("utf-8") for name in names)
        # Written in, and not declared, since a Lua script may have only 200 local names.
        self.source = re.sub(rf"\b({'|'.join(constants)})\b", lambda name: f"({constants[name[0]]})", text)
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class RedisConnection:
    """The connections to one Redis, opened on first use. Safe across threads, event loops and forks.

    A command whose connection broke is sent again, so every command and script must be safe to repeat.
    """

    def __init__(
        self, url: str, namespace: str = "airwing", wait_replicas: int = 0, thread: LoopThread | None = None
    ) -> None:
        self.address = parse_address(url)
        self.keys = Keys(namespace)
        self.thread = thread or LoopThread("airwing-redis")
        self._wait_replicas, self._faults = wait_replicas, _Faults(self._translated)
        self._blocking = PerProcess(lambda: _connect(self.address, redis, redis.retry.Retry))
        self._async = PerProcess(lambda: _connect(self.address, redis.asyncio, redis.asyncio.retry.Retry))
        self._batcher = PerProcess(
            lambda: Batcher(_connect(self.address, redis.asyncio, redis.asyncio.retry.Retry, None), _REPLY_SECONDS)
        )

    def call(self, *command: Argument) -> Any:
        """Send one command and block for its reply."""
        with self._faults:
            return self._blocking.get().execute_command(*command)

    def pipeline(self, commands: Sequence[Sequence[Argument]], *, atomic: bool = False) -> list[Any]:
        """Send commands in one round trip, and block for their replies."""
        with self._faults, self._blocking.get().pipeline(transaction=atomic) as pipe:
            for command in commands:
                pipe.execute_command(*command)
            return pipe.execute()

    def scan_hash(self, key: str, count: int) -> dict[bytes, bytes]:
        """Read a whole hash, about `count` fields to a command, so that a large one does not block Redis."""
        cursor, fields = self.call("HSCAN", key, 0, "COUNT", count)
        while cursor:
            cursor, page = self.call("HSCAN", key, cursor, "COUNT", count)
            fields |= page
        return fields

    def scan_names(self, kind: str) -> Iterator[str]:
        """The last part of each key of this kind. It reads all of Redis's keys, and may repeat one."""
        prefix, cursor = self.keys(kind, ""), None
        pattern = glob_escape(prefix) + "*"
        while cursor != 0:
            cursor, keys = self.call("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 1_000)
            yield from (key.decode().removeprefix(prefix) for key in keys)

    def eval(self, script: Script, keys: Sequence[str], arguments: Sequence[Argument]) -> Any:
        try:
            return self.call("EVALSHA", script.sha, len(keys), *keys, *arguments)
        except exceptions.NoScriptError:
            return self.call("EVAL", script.source, len(keys), *keys, *arguments)

    async def acall(self, *command: Argument) -> Any:
        """Send one command, from any loop."""
        return await self.thread.run(self._acall(command))

    async def _acall(self, command: Sequence[Argument]) -> Any:
        with self._faults:
            return await self._batcher.get().send(*command)

    async def aeval(self, script: Script, arguments: Sequence[Argument], *, replicated: bool = False) -> Any:
        """Run a script from any loop. With `replicated`, also wait for the replicas that the settings ask for."""
        return await self.thread.run(self._aeval(script, arguments, replicated and self._wait_replicas > 0))

    async def _aeval(self, script: Script, arguments: Sequence[Argument], wait: bool) -> Any:
        send = self._send_and_wait if wait else self._batcher.get().send
        with self._faults:
            try:
                return await send("EVALSHA", script.sha, 0, *arguments)
            except exceptions.NoScriptError:
                return await send("EVAL", script.source, 0, *arguments)

    async def _send_and_wait(self, *command: Argument) -> Any:
        # WAIT covers the writes of its own connection, so use one pipeline. A repeated script writes nothing,
        # so add a PUBLISH, which is replicated, to give WAIT an offset that the replicas must reach.
        async with self._async.get().pipeline(transaction=False) as pipe:
            pipe.execute_command(*command).publish(self.keys("signal", "replicas"), "")
            pipe.execute_command("WAIT", self._wait_replicas, _REPLICA_MILLIS)
            reply, _, replicas = await pipe.execute()
        if self.address.master:
            await self._follow_primary(ask_sentinels=replicas < self._wait_replicas)
        if replicas < self._wait_replicas:
            raise StoreUnavailable(
                f"Only {replicas} of {self._wait_replicas} Redis replicas confirmed the write (AIRWING_WAIT_REPLICAS)."
            )
        return reply

    async def _follow_primary(self, *, ask_sentinels: bool) -> None:
        """After a partition, an old primary answers until it is demoted, and lacks what was written to the new one."""
        pool = self._async.get().connection_pool
        primary = await pool.get_master_address() if ask_sentinels else pool.master_address
        self._batcher.get().move_to(primary)
        if (blocking := self._blocking.peek()) and blocking.connection_pool.master_address != primary:
            blocking.connection_pool.disconnect(inuse_connections=False)

    def pubsub(self) -> Any:
        """A pub/sub client. Use it only on `thread`."""
        return self._async.get().pubsub()

    def cluster_refusal(self) -> ConfigError:
        return ConfigError(f"Redis at {self.address} is a Cluster, which Celery cannot use. Use a single primary.")

    def _script_refusal(self, error: Exception) -> ConfigError | None:
        if found := _KEYS_REFUSED.search(str(error)):
            cause = "refuses Lua scripts that do not declare their keys"
        elif found := _SCRIPTS_REFUSED.search(str(error)):
            cause = "does not run Lua scripts"
        else:
            return None
        # Quote only the words that matched: the rest may hold the script's arguments.
        return ConfigError(
            f"Redis at {self.address} {cause} ({found[0]!r}), which Airwing needs. "
            "Use a Redis or Valkey with a single primary, not a serverless or sharded one."
        )

    def _translated(self, error: exceptions.RedisError) -> Exception:
        """Airwing's error for one of redis-py's, or the same one if there is none."""
        match error:
            case exceptions.AuthenticationError() | exceptions.NoPermissionError():
                return ConfigError(f"Redis at {self.address} refused the credentials: {error} Check AIRWING_REDIS_URL.")
            case exceptions.ConnectionError() | exceptions.TimeoutError() | exceptions.InvalidResponse():
                return StoreUnavailable(
                    f"Cannot reach Redis at {self.address} ({str(error).rstrip('.')}). "
                    "Check that it runs, and AIRWING_REDIS_URL."
                )
            case exceptions.OutOfMemoryError():
                return StoreFull(f"Redis at {self.address} is full. Raise its maxmemory, or delete old sessions.")
            case exceptions.ResponseError():
                return self._refusal(error) or error
            case _:
                return error

    def _refusal(self, error: exceptions.ResponseError) -> Exception | None:
        if refusal := self._script_refusal(error):
            return refusal
        if isinstance(error, exceptions.ReadOnlyError) or _TRANSIENT.search(str(error)):
            return StoreUnavailable(f"Redis at {self.address} takes no writes now: {error}")
        if isinstance(error, _CLUSTER_ERRORS) or re.search("cluster|same slot", str(error), re.I):
            return self.cluster_refusal()
        return newer_format(found) if (found := str(error).partition("NEWER_FORMAT ")[2]) else None


class _Faults:
    """A context manager that translates redis-py's errors. Every command enters it, so it is no generator."""

    def __init__(self, translate: Callable[[exceptions.RedisError], Exception]) -> None:
        self._translate = translate

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, exceptions.RedisError) and (translated := self._translate(error)) is not error:
            raise translated from None


def newer_format(found: str) -> UnsupportedVersion:
    return UnsupportedVersion(
        f"This namespace holds format {found}; this Airwing reads up to {FORMAT_VERSION}. Upgrade it."
    )


def _connect(address: Address, library: Any, retry: Any, reply_seconds: float | None = _REPLY_SECONDS) -> Any:
    """A client of `library`: redis, or redis.asyncio."""
    options: dict[str, Any] = {
        "protocol": 2,
        "socket_timeout": reply_seconds,
        "socket_connect_timeout": _CONNECT_SECONDS,
        # One resend gets past a connection that died while it was idle. The caller retries longer outages.
        "retry": retry(ExponentialBackoff(cap=0.1, base=0.01), 1, _RECONNECT_ON),
    }
    login = {"db": address.db, "username": address.username, "password": address.password}
    if address.master:
        options |= {"ssl": True, **address.tls} if address.tls else {}
        sentinels = options | {"password": address.sentinel_password, "socket_timeout": 1}
        found = library.Sentinel(list(address.hosts), sentinel_kwargs=sentinels, **options)
        return found.master_for(address.master, max_connections=1 << 16, **login)
    if address.path:
        options |= {"connection_class": library.UnixDomainSocketConnection, "path": address.path}
    else:
        options |= {"host": address.hosts[0][0], "port": address.hosts[0][1], "socket_keepalive": True}
        options |= {"connection_class": library.SSLConnection, **address.tls} if address.tls else {}
    pool = library.BlockingConnectionPool(max_connections=_CONNECTIONS, timeout=_REPLY_SECONDS, **options, **login)
    return library.Redis(connection_pool=pool)
