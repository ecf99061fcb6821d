-- ARGV: key, mark, how many deletions the feed keeps. Returns 1 if the document was there.
local key = ARGV[1]
if is_resend(ARGV[2]) then
  return 1
end
if redis.call('HDEL', entries, key) == 0 then
  return 0
end
drop_text(key)
drop_metadata_and_vectors(key)
record_write(ARGV[2])
redis.call('ZADD', gone, move_to_feed_end(key), key)
if redis.call('ZCARD', gone) > tonumber(ARGV[3]) then
  local oldest = redis.call('ZRANGE', gone, '0', '0')[1]
  redis.call('HSET', head, 'floor', digits(tonumber(redis.call('ZSCORE', gone, oldest))))
  redis.call('ZREM', gone, oldest)
  redis.call('ZREM', feed, oldest)
end
return 1
