-- KEYS[1]: the cache. ARGV: a fingerprint and a row, for each of a few hundred at most. Writes only if there is room.
if not has_room(#ARGV / 2 * #ARGV[2]) then return end
redis.call('HSET', KEYS[1], unpack(ARGV))
if redis.call('TTL', KEYS[1]) < 0 then redis.call('EXPIRE', KEYS[1], CACHE_SECONDS) end
