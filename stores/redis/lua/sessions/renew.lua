-- A worker's heartbeat. `list` is pairs of job id and token. `count:<name>` arguments add to the fleet's counts.

run_even_if_full()
if call('HSET', key('workers'), args.id, args.info) == 1 then
  call('HSETNX', key('claimed'), 'counted ' .. args.id, '') -- which also tells it from a worker of 0.1
  for name in string.gmatch(args.serves, '[^\n]+') do call('SADD', key('served'), name) end
end
call('ZADD', key('heartbeats'), now + args.lease, args.id)

local lost = {}
for i = 1, #list, 2 do
  if call('HGET', key('job', list[i]), 'token') == list[i + 1] then
    call('ZADD', key('leases'), now + args.lease, list[i])
  else
    lost[#lost + 1] = list[i + 1]
  end
end

-- The nonces of the worker's latest counts, newest first. More than one, since a lost attempt may still arrive late.
local counted = call('HGET', key('claimed'), 'counted ' .. args.id) or ''
if not args.nonce or string.find(counted, args.nonce, 1, true) then return ok(lost) end
call('HSET', key('claimed'), 'counted ' .. args.id, string.sub(args.nonce .. ' ' .. counted, 1, 1024))

for name, value in pairs(args) do
  local count = string.match(name, '^count:(.*)')
  if count then call('HINCRBY', key('counts'), count, value) end
end
return ok(lost)
