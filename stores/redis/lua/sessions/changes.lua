-- Returns a consumer's next status changes: first those that are due for redelivery, then new ones.

local feed, unacknowledged, limit = key('changes'), key('unacknowledged', args.consumer), tonumber(args.limit)
run_even_if_full()
if args.reopen then
  local waiting = call('ZRANGEBYSCORE', unacknowledged, '(0', '+inf', 'LIMIT', 0, 10 * BATCH_UNITS)
  for _, id in ipairs(waiting) do call('ZADD', unacknowledged, 0, id) end
  if #waiting == 10 * BATCH_UNITS then return ok('again') end
end

-- Ids with the same due time are sorted as text, which puts `-10` before `-2`. So read ahead, and sort again.
local again, padded = due('unacknowledged', args.consumer, now, limit + 1000), {}
for _, id in ipairs(again) do padded[id] = string.format('%016d%016d', string.match(id, '(%d+)-(%d+)')) end
table.sort(again, function(a, b) return padded[a] < padded[b] end)

local entries = {}
for _, id in ipairs({unpack(again, 1, math.min(limit, #again))}) do
  local entry = call('XRANGE', feed, id, id)[1]
  if entry then entries[#entries + 1] = entry else call('ZREM', unacknowledged, id) end
end
if #entries < limit then
  local cursor = call('HGET', key('consumers'), args.consumer)
  for _, entry in ipairs(call('XRANGE', feed, cursor and '(' .. cursor or '-', '+', 'COUNT', limit - #entries)) do
    entries[#entries + 1] = entry
    call('HSET', key('consumers'), args.consumer, entry[1])
  end
end

for _, entry in ipairs(entries) do
  call('ZADD', unacknowledged, now + REDELIVERY_MILLIS, entry[1])
  entry[3] = call('HGET', key('job', entry[2][2]), 'spec') or (archived('job', entry[2][2]) and '')
end
if #entries > 0 then call('PEXPIRE', unacknowledged, FEED_MILLIS) end -- by then the feed has dropped them
return ok(entries)
