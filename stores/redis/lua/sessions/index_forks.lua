-- Searches one batch of Redis's keys for forks that 0.1 made, since no index has those.
-- Returns 1 until the search has been through all keys once. It then starts over, for those made later.

run_even_if_full()
local cursor, complete = unpack(call('HMGET', key('fork-search'), 'cursor', 'complete'))
local start = key('session', '')
local found = call('SCAN', cursor or '0', 'MATCH', string.gsub(start, '[%[%]*?\\]', '\\%0') .. '*', 'COUNT', 1000)
for _, session in ipairs(found[2]) do index_if_old_fork(string.sub(session, #start + 1)) end

call('HSET', key('fork-search'), 'cursor', found[1])
if tonumber(found[1]) ~= 0 then return ok(not complete and 1) end
call('HSET', key('fork-search'), 'complete', 1)
return ok(false)
