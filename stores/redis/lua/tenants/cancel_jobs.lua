-- Cancels one batch of the unfinished jobs of a tenant that is being erased. Returns the serial to go on after, if any.

local record = key('tenant', args.tenant)
local function unfinished()
  local queued, running, waiting = unpack(call('HMGET', record, 'queued', 'running', 'waiting'))
  return number(queued) + number(running) + number(waiting)
end

local before, after = unfinished(), args.after or 0
if before == 0 or call('HEXISTS', record, 'erasing') == 0 then return ok() end
run_even_if_full()
local jobs = call('ZRANGEBYSCORE', key('by-tenant', args.tenant), '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', 0, 10 * BATCH_UNITS)
for i = 1, #jobs, 2 do
  if batch_full() then break end
  if not ENDED[call('HGET', key('job', jobs[i]), 'status')] then cancel(load('job', jobs[i]), 'tenant_erased') end
  after = jobs[i + 1]
end
call('HINCRBY', record, 'erased:cancelled', before - unfinished())
return #jobs > 0 and ok(after) or ok()
