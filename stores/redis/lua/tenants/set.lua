-- Changes a tenant's settings. Each `set:<field>` argument is a new value, and `list` is the fields to clear.

local refused = refuse_tenant(args.tenant, args.new_tenant)
if refused then return refused end
run_even_if_full() -- a lower cap may be the cure
create_tenant(args.tenant, args.new_tenant)
for name, value in pairs(args) do
  local field = string.match(name, '^set:(.*)')
  if field then call('HSET', key('tenant', args.tenant), field, value) end
end
if #list > 0 then call('HDEL', key('tenant', args.tenant), unpack(list)) end
reposition(place_of(args.tenant))
admit_tenant_jobs(args.tenant)
return ok()
