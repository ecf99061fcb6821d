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


def dump(redis, namespace):
    """Each key, without its namespace, as `{type: value}`, and `expires_in` in milliseconds if it does."""
    readers = {
        "string": lambda key: _text(redis.get(key) or b""),
        "hash": lambda key: _fields(redis.hgetall(key)),
        "list": lambda key: [*map(_text, redis.lrange(key, 0, -1))],
        "set": lambda key: sorted(map(_text, redis.smembers(key))),
        "zset": lambda key: {name.decode(): int(score) for name, score in redis.zrange(key, 0, -1, withscores=True)},
        "stream": lambda key: {entry.decode(): _fields(fields) for entry, fields in redis.xrange(key)},
    }
    keys = {}
    for key in sorted(redis.keys(f"{namespace}:*")):
        if (kind := redis.type(key).decode()) != "none":
            expiry = {"expires_in": left} if (left := redis.pttl(key)) > 0 else {}
            keys[key.decode().removeprefix(f"{namespace}:")] = {kind: readers[kind](key), **expiry}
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


def everything_in(redis, namespace):
    """All keys and values as one text, with what is deflated or not UTF-8 opened up, to search in."""

    def opened(value):
        match value:
            case {"base64": encoded}:
                data = base64.b64decode(encoded)
                with suppress(zlib.error):
                    data = zlib.decompress(re.sub(rb"^\w+/\d+ ", b"", data))
                return data.decode(errors="replace")
            case dict():
                return [(name, opened(item)) for name, item in value.items()]
            case list():
                return [*map(opened, value)]
        return value

    return str(opened(dump(redis, namespace)))
