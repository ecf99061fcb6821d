"""A namespace's keys as readable JSON data, and back. Values that are not UTF-8 are `{"base64": ...}`."""

import base64


def _text(data):
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _bytes(text):
    return base64.b64decode(text["base64"]) if isinstance(text, dict) else text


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
                        pipe.xadd(key, fields, entry)
            if "expires_in" in stored:
                pipe.pexpire(key, stored["expires_in"])
        pipe.execute()
