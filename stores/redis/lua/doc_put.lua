-- ARGV: name, an id for a new collection, mark; then for each document its key, entry, text, pieces and their count.
-- Returns 1, or 0 if a document's pieces have expired.
if repeated(ARGV[3]) then
  return 1
end
for at = 4, #ARGV, 5 do
  if ARGV[at + 3] ~= '' and redis.call('HLEN', ARGV[at + 3]) ~= tonumber(ARGV[at + 4]) then
    return 0
  end
end

create(ARGV[1], ARGV[2])
sign(ARGV[3])
for at = 4, #ARGV, 5 do
  local key, entry, text, pieces = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3]
  local old = redis.call('HGET', entries, key)
  redis.call('HSET', entries, key, entry)
  if not old or string.sub(old, 1, 32) ~= string.sub(entry, 1, 32) then
    if old then
      drop_text(key)
    end
    if pieces == '' then
      redis.call('HSET', texts, key, text)
    else
      redis.call('PERSIST', pieces)
      redis.call('HSET', large, key, pieces)
    end
    announce(key)
  elseif pieces ~= '' and pieces ~= redis.call('HGET', large, key) then
    redis.call('UNLINK', pieces)
  end
end
return 1
