-- ARGV: name, and the id that the caller saw, so that a resend spares a collection made since.
-- The pieces of large documents are keys of their own, and are left as a task for sessions/resume.lua.
local deleted, deferred = KEYS[14], KEYS[15]
if redis.call('HGET', head, 'id') ~= ARGV[2] then
  return 0
end
redis.call('UNLINK', head, entries, texts, feed, gone, marks, metadata, vectors, embedded, unembedded)
redis.call('ZREM', to_embed, ARGV[1])
if redis.call('EXISTS', large) == 1 then
  redis.call('RENAME', large, deleted)
  redis.call('ZADD', deferred, 0, 'pieces:' .. ARGV[2])
end
return redis.call('HDEL', collections, ARGV[1])
