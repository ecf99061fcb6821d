-- Returns a consumer's next status changes: first those that are due for redelivery, then new ones.

local tenant = split_name(args.consumer)
local feed_id = tenant and call('HGET', key('tenant', tenant), 'id')
-- A read writes the consumer's keys, which an erasure may have passed already.
if tenant and (not feed_id or call('HEXISTS', key('tenant', tenant), 'erasing') == 1) then return ok({}) end
local feed, consumers = key('changes', feed_id), key('consumers', tenant)
local unacknowledged, limit = key('unacknowledged', args.consumer), tonumber(args.limit)
if tenant and call('HLEN', consumers) >= MAX_CONSUMERS and call('HEXISTS', consumers, args.consumer) == 0 then
  return {'consumers_full', args.consumer}
end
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
  local cursor = call('HGET', consumers, args.consumer)
  for _, entry in ipairs(call('XRANGE', feed, cursor and '(' .. cursor or '-', '+', 'COUNT', limit - #entries)) do
    entries[#entries + 1] = entry
    call('HSET', consumers, args.consumer, entry[1])
  end
end

-- The fleet's feed points into the tenants' feeds. An entry whose tenant has been erased is left out.
local changes = {}
for _, entry in ipairs(entries) do
  local fields = entry[2]
  if fields[1] == 'feed' then fields = (call('XRANGE', key('changes', fields[2]), fields[4], fields[4])[1] or {})[2] end
  if fields then
    call('ZADD', unacknowledged, now + REDELIVERY_MILLIS, entry[1])
    local spec = call('HGET', key('job', fields[2]), 'spec') or (archived('job', fields[2]) and '')
    changes[#changes + 1] = {entry[1], fields, spec}
  else
    call('ZREM', unacknowledged, entry[1])
  end
end
if #entries > 0 then
  call('PEXPIRE', unacknowledged, FEED_MILLIS) -- by then the feed has dropped them
  if tenant then call('PEXPIRE', consumers, FEED_MILLIS) end
end
return ok(#entries > 0 and #changes == 0 and 'more' or changes)
