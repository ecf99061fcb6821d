-- ARGV: name, an id for a new collection, mark, the embedding model ('' for none), 1 to leave an old collection alone.
local name, model = ARGV[1], ARGV[4]
if is_resend(ARGV[3]) or (not create(name, ARGV[2]) and ARGV[5] == '1') then
  return
end
if model == (redis.call('HGET', head, 'model') or '') then
  return
end
record_write(ARGV[3])
redis.call('UNLINK', vectors, embedded, unembedded)
redis.call('HDEL', head, 'model', 'scanned')
redis.call('ZREM', to_embed, name)
if model ~= '' then
  redis.call('HSET', head, 'model', model)
  redis.call('ZADD', to_embed, 0, name)
end
-- Every cursor so far is now below the floor, so each replica starts over.
redis.call('HSET', head, 'floor', digits(redis.call('HINCRBY', head, 'position', '1')))
