"""A namespace's keys as readable JSON data, and back.

A value that is not UTF-8 is `{"plain": ..., "zlib": ...}` where it ends in deflated text, and else `{"base64": ...}`.
"""

import base64
import re
import zlib
from contextlib import suppress

LONGEST_SHOWN = 100_000


def _text(data):
    with suppress(UnicodeDecodeError):
        return data.decode()
    plain = re.match(rb"(\w+/\d+ )?", data)[0]
    with suppress(zlib.error):
        if len(text := zlib.decompress(data[len(plain) :])) <= LONGEST_SHOWN:
            return {"plain": plain.decode(), "zlib": text.decode()}
    return {"base64": base64.b64encode(data).decode()}


def _bytes(text):
    match text:
        case {"plain": plain, "zlib": deflated}:
            return plain.encode() + zlib.compress(deflated.encode(), 1)
        case {"base64": encoded}:
            return base64.b64decode(encoded)
    return text


def _fields(pairs):
    return {name.decode(): _text(value) for name, value in sorted(pairs.items())}


def _entries(redis, key, count=None, after="-"):
    return {entry.decode(): _fields(fields) for entry, fields in redis.xrange(key, after, count=count)}


def _value(redis, key, kind):
    readers = {
        "string": lambda: _text(redis.get(key) or b""),
        "hash": lambda: _fields(redis.hgetall(key)),
        "list": lambda: [*map(_text, redis.lrange(key, 0, -1))],
        "set": lambda: sorted(map(_text, redis.smembers(key))),
        "zset": lambda: {name.decode(): int(score) for name, score in redis.zrange(key, 0, -1, withscores=True)},
        "stream": lambda: _entries(redis, key),
    }
    return readers[kind]()


def dump(redis, namespace):
    """Each key, without its namespace, as `{type: value}`, and `expires_in` in milliseconds if it does."""
    keys = {}
    for key in sorted(redis.keys(f"{namespace}:*")):
        if (kind := redis.type(key).decode()) != "none":
            expiry = {"expires_in": left} if (left := redis.pttl(key)) > 0 else {}
            keys[key.decode().removeprefix(f"{namespace}:")] = {kind: _value(redis, key, kind), **expiry}
    return keys


def load(redis, namespace, keys):
    with redis.pipeline() as pipe:
        for name, stored in keys.items():
            key = f"{namespace}:{name}"
            match stored:
                case {"string": value}:
                    pipe.set(key, _bytes(value))
                case {"hash": fields}:
                    pipe.hset(key, mapping={field: _bytes(value) for field, value in fields.items()})
                case {"list": items}:
                    pipe.rpush(key, *map(_bytes, items))
                case {"set": members}:
                    pipe.sadd(key, *members)
                case {"zset": scores}:
                    pipe.zadd(key, scores)
                case {"stream": entries}:
                    for entry, fields in entries.items():
                        ordered = sorted(fields, key=lambda field: field not in ("j", "job", "feed"))  # as written
                        pipe.xadd(key, {field: _bytes(fields[field]) for field in ordered}, entry)
            if "expires_in" in stored:
                pipe.pexpire(key, stored["expires_in"])
        pipe.execute()


def read_everything(client):
    """All that the public API tells of a fixture's namespace, as JSON data."""
    jobs = client.jobs()
    handbook = client.knowledge("handbook")
    return {
        "jobs": [job.id for job in jobs],
        "results": {job.id: client.job(job.id).result().to_dict() for job in jobs if job.status == "succeeded"},
        "sessions": {name: client.session(name).export() for name in sorted({"fork", *(job.session for job in jobs)})},
        "group": client.group("batch").info().to_dict(),
        "notebook": [note.to_dict() for note in client.notebook("team").recall()],
        "collections": {name: client.knowledge(name).keys() for name in client.collections()},
        "document": [handbook.language(), handbook.get("refunds"), len(handbook.get("long"))],
        "queues": {queue.mode: queue.depth for queue in client.queues()},
        "workers": [worker.to_dict() for worker in client.workers()],
        "unacknowledged": [update.to_dict() for update in client.updates("billing", timeout=0)],
    }


def _opened(value):
    match value:
        case {"base64": encoded}:
            data = base64.b64decode(encoded)
            with suppress(zlib.error):
                data = zlib.decompress(re.sub(rb"^\w+/\d+ ", b"", data))
            return data.decode(errors="replace")
        case dict():
            return [(name, _opened(item)) for name, item in value.items()]
        case list():
            return [*map(_opened, value)]
    return value


def everything_in(redis, namespace):
    """All keys and values as one text, with what is deflated or not UTF-8 opened up, to search in."""
    return str(_opened(dump(redis, namespace)))


def matches_in(redis, namespace, pattern):
    """What a regular expression finds in that text. It reads a key, or a page of a stream, at a time."""

    def parts(key):
        yield key.decode()
        if (kind := redis.type(key).decode()) == "stream":
            after = "-"
            while page := _entries(redis, key, 1_000, after):
                yield page
                after = f"({next(reversed(page))}"
        elif kind != "none":
            yield _value(redis, key, kind)

    keys = redis.scan_iter(f"{namespace}:*", count=1_000)
    return {match for key in keys for part in parts(key) for match in pattern.findall(str(_opened(part)))}
