-- Deletes a batch of a tenant's deliveries, to any endpoint. Returns 1 if some are left.

run_even_if_full()
local own = key('deliveries', args.tenant)
for _, id in ipairs(call('SPOP', own, BATCH_UNITS)) do delete_delivery(load_delivery(id)) end
return ok(call('EXISTS', own))
