-- ARGV: name, an id for a new collection, mark; then for each document its key, its entry, the source other than
-- its own that it may replace ('' for any), its text, its pieces, their count, and its metadata.
-- Returns how many were written, or -1 if a document's pieces have expired.
if is_resend(ARGV[3]) then
  return (#ARGV - 3) / 7
end
for at = 4, #ARGV, 7 do
  if ARGV[at + 4] ~= '' and redis.call('HLEN', ARGV[at + 4]) ~= tonumber(ARGV[at + 5]) then
    return -1
  end
end

create(ARGV[1], ARGV[2])
record_write(ARGV[3])
local written = 0
for at = 4, #ARGV, 7 do
  local key, entry, replaceable, text, pieces = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3], ARGV[at + 4]
  local old = redis.call('HGET', entries, key)
  local source = old and string.sub(old, 33)
  local allowed = not old or replaceable == '' or source == replaceable or source == string.sub(entry, 33)
  if allowed then
    redis.call('HSET', entries, key, entry)
    written = written + 1
  end
  if allowed and (not old or string.sub(old, 1, 32) ~= string.sub(entry, 1, 32)) then
    if old then
      drop_text(key)
    end
    if pieces == '' then
      redis.call('HSET', texts, key, text)
    else
      redis.call('PERSIST', pieces)
      redis.call('HSET', large, key, pieces)
    end
    if ARGV[at + 6] ~= '' then
      redis.call('HSET', metadata, key, string.sub(entry, 1, 32) .. ARGV[at + 6])
    elseif old then
      redis.call('HDEL', metadata, key)
    end
    redis.call('ZREM', unembedded, key) -- a claim on the old text must not delay the new
    move_to_feed_end(key)
  elseif pieces ~= '' and pieces ~= redis.call('HGET', large, key) then
    redis.call('UNLINK', pieces)
  end
end
if redis.call('HEXISTS', head, 'model') == 1 then
  redis.call('ZADD', to_embed, 0, ARGV[1])
end
return written
