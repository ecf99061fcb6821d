-- One batch of the totals (the fleet's, or those of `tenant`) of the days from `day` to `last`.
-- It returns pairs of a day and some of its fields and values.
-- If more are left, also returns the `day` and the `cursor` to go on with.

local parts, cursor = {}, args.cursor or '0'
local days = call('ZRANGEBYSCORE', key('usage-days', args.tenant), args.day or '-inf', args.last or '+inf', 'LIMIT', 0, BATCH_UNITS + 1)
for _, day in ipairs(days) do
  repeat
    if batch_full() then return ok(parts, day, cursor) end
    local found = call('HSCAN', key('usage', qualify(args.tenant, day)), cursor, 'COUNT', 500)
    parts[#parts + 1], cursor = {tonumber(day), found[2]}, found[1]
    add_work(1 + #found[2] / 50) -- at least 1, so the batch is full before `days` runs out
  until tonumber(cursor) == 0
end
return ok(parts)
