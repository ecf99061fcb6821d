-- The tenants in `list`, or else one batch of those after the name `after`: each one's name, fields and cost.

local names = #list > 0 and list
  or call('ZRANGEBYLEX', key('tenants'), args.after and '(' .. args.after or '-', '+', 'LIMIT', 0, BATCH_UNITS)
local tenants = {}
for i, name in ipairs(names) do
  tenants[i] = {name, call('HGETALL', key('tenant', name)), (select(2, spending(name)))}
end
return ok(now, tenants)
