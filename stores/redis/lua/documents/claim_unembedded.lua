-- ARGV: name, the most keys, the milliseconds for which to hide them, and those for which to leave a
-- newly found key to its writer.
-- Returns the keys; nil if every document has its vectors; or 'again' if it has more of the feed to scan first.
-- It finds the work in the feed, so that it also finds what 0.1's clients write.
local SCAN_BATCH = 250
local IDLE_MILLIS = 60000

local name, now = ARGV[1], now_millis()
if redis.call('HEXISTS', head, 'model') == 0 then
  redis.call('ZREM', to_embed, name)
  redis.call('UNLINK', vectors, embedded, unembedded) -- 0.1's delete leaves these
  if redis.call('EXISTS', head) == 0 then redis.call('UNLINK', metadata) end
  return false
end

local after = '(' .. digits(counter('scanned'))
local changed = redis.call('ZRANGEBYSCORE', feed, after, '+inf', 'LIMIT', '0', digits(SCAN_BATCH))
for _, key in ipairs(changed) do
  if digest_of(key) == '' then
    drop_metadata_and_vectors(key)
  elseif not has_current_vectors(key) then
    redis.call('ZADD', unembedded, 'NX', digits(now + ARGV[4]), key)
  end
end
if #changed > 0 then
  redis.call('HSET', head, 'scanned', digits(tonumber(redis.call('ZSCORE', feed, changed[#changed]))))
end

local more_to_scan = #changed == SCAN_BATCH
local keys = redis.call('ZRANGEBYSCORE', unembedded, '-inf', digits(now), 'LIMIT', '0', ARGV[2])
if more_to_scan and #keys == 0 then
  return 'again'
end
local claimed = {}
for _, key in ipairs(keys) do
  if digest_of(key) == '' or has_current_vectors(key) then -- 0.1 has removed it, or changed it back
    redis.call('ZREM', unembedded, key)
  else
    redis.call('ZADD', unembedded, digits(now + ARGV[3]), key)
    claimed[#claimed + 1] = key
  end
end

local due = tonumber(redis.call('ZRANGE', unembedded, '0', '0', 'WITHSCORES')[2])
local next_look = more_to_scan and now or math.min(due or math.huge, now + IDLE_MILLIS)
redis.call('ZADD', to_embed, digits(math.max(next_look, now)), name) -- behind the other collections that are due
return (due or more_to_scan) and claimed or false
