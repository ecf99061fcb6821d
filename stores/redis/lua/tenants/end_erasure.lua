-- Deletes the last of a tenant, which frees its name. Returns the record that has the report's counts.

local tenant = args.tenant
local record = call('HGETALL', key('tenant', tenant))
local id, began = unpack(call('HMGET', key('tenant', tenant), 'id', 'erasing'))
if began ~= args.began then return ok({}) end
run_even_if_full()
if id then call('UNLINK', key('changes', id)) end
for _, kind in ipairs({'tenant', 'tenant-held', 'rosters', 'passed', 'forks', 'consumers', 'notebooks', 'usage-days'}) do
  call('UNLINK', key(kind, tenant))
end
for _, kind in ipairs({'reserved', 'woken', 'waitlist', 'waitlist-state'}) do call('UNLINK', key(kind, 'tenant:' .. tenant)) end
-- A sweep would drop these too, but there may be no worker.
for _, limit in ipairs(call('SMEMBERS', key('waitlists'))) do
  if limit == 'tenant:' .. tenant or split_name(limit) == 'group:' .. tenant then call('SREM', key('waitlists'), limit) end
end
call('ZREM', key('deferred'), 'tenant:' .. tenant)
call('ZREM', key('tenants'), tenant)
call('ZREM', key('erasing'), tenant)
return ok(record)
