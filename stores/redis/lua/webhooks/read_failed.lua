-- Up to `limit` of an endpoint's failed deliveries whose serial is under `below`, latest first, without their bodies.

local found = {}
local flat = call('ZREVRANGEBYSCORE', key('webhook-failed', args.name), args.below and '(' .. args.below or '+inf', '-inf',
  'WITHSCORES', 'LIMIT', 0, args.limit)
for i = 1, #flat, 2 do
  local fields = call('HMGET', key('delivery', flat[i]), 'job', 'tenant', 'type', 'time', 'attempts', 'error', 'attempted', 'failed')
  found[#found + 1] = {tonumber(flat[i + 1]), flat[i], fields}
end
return ok(found)
