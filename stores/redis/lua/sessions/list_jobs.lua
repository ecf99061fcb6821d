-- A page of jobs, or one batch of it, newest first. `list` is pairs of a filter and its value. Scans the smallest index.

local limit, jobs, cursor = tonumber(args.limit), {}, args.cursor
local scan = #indexes > 1 and math.max(limit + 1, 2000) or limit + 1
local found = call('ZREVRANGEBYSCORE', smallest, cursor and '(' .. cursor or '+inf', '-inf', 'WITHSCORES', 'LIMIT', 0, scan)
for i = 1, #found, 2 do
  if #jobs == limit or batch_full() then return ok(jobs, cursor) end
  if passes_filters(found[i]) then jobs[#jobs + 1] = {found[i], job_fields(found[i])} end
  cursor = found[i + 1]
end
return ok(jobs, #found == 2 * scan and cursor)
