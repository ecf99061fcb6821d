-- Takes over an erasure whose lease has run out. Returns its tenant, if there is one, and when it began.

local tenant = due('erasing', nil, now, 1)[1]
if not tenant then return ok() end
run_even_if_full()
call('ZADD', key('erasing'), now + args.lease, tenant)
return ok(tenant, call('HGET', key('tenant', tenant), 'erasing'))
