-- Finds the idle sessions from before the archive was turned on, a batch at a time. Returns 1 if there is more to do.
--
-- It runs again once 0.1 is shut out, since its scripts do not list the sessions that they end.

local wanted = has_archive and 2 or 1
local done, cursor = unpack(call('HMGET', key('archive'), 'scanned', 'scan:' .. wanted))
if number(done) >= wanted then return ok(0) end

run_even_if_full()
local found = call('SCAN', cursor or 0, 'MATCH', key('session', '*'), 'COUNT', 10 * BATCH_UNITS)
for _, session in ipairs(found[2]) do
  local name = session:sub(#key('session', '') + 1)
  local last = call('ZRANGE', key('by-session', name), -1, -1)[1]
  call('ZADD', key('archivable'), 'NX', last and call('HGET', key('job', last), 'finished') or now, name)
end
call('HSET', key('archive'), 'scan:' .. wanted, found[1])
if found[1] == '0' then call('HSET', key('archive'), 'scanned', wanted) end
return ok(1)
