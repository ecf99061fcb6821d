-- One batch of the schedules whose names are between `after` and `before`, and whether there are more.

local limit, rows = tonumber(args.limit), {}
local before = args.before == '' and '+' or '(' .. args.before
for _, name in ipairs(call('ZRANGEBYLEX', key('schedules'), '(' .. args.after, before, 'LIMIT', 0, limit + 1)) do
  if #rows == limit or batch_full() then return ok(rows, 1) end
  add_work(1, call('HSTRLEN', key('schedule', name), 'definition'))
  rows[#rows + 1] = {name, call('HGETALL', key('schedule', name))}
end
return ok(rows, 0)
