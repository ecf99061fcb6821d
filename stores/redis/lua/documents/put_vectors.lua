-- ARGV: the embedding model, mark; then for each piece its document's key and digest, its number, their count, and
-- its bytes. A document's pieces come in order, over any number of calls. A resend finds them current, and skips them.
if redis.call('HGET', head, 'model') ~= ARGV[1] then
  return
end
local changed = false
for at = 3, #ARGV, 5 do
  local key, digest, number, count = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3]
  -- The piece before is gone if the document was removed and added again meanwhile.
  local follows = number == '1' or redis.call('HEXISTS', vectors, digits(number - 1) .. ':' .. key) == 1
  if follows and digest_of(key) == digest and not has_current_vectors(key) then
    redis.call('HSET', vectors, number .. ':' .. key, ARGV[at + 4])
    if number == count then
      drop_pieces(key, tonumber(count))
      redis.call('HSET', embedded, key, digest .. count)
      redis.call('ZREM', unembedded, key)
      move_to_feed_end(key)
      changed = true
    elseif number == '1' then -- the old vectors are no longer whole, should the document be changed back
      local old = redis.call('HGET', embedded, key)
      if old then redis.call('HSET', embedded, key, string.rep('-', 32) .. string.sub(old, 33)) end
    end
  end
end
if changed then
  record_write(ARGV[2])
end
