-- A page of jobs, or one batch of it, newest first. `list` is pairs of a filter and its value. Scans the smallest index.
-- `for_people` leaves out the jobs whose reason is not a wait for a person.

local limit, jobs, cursor = tonumber(args.limit), {}, args.cursor
local scan = (#indexes > 1 or args.for_people) and math.max(limit + 1, 2000) or limit + 1
local found = call('ZREVRANGEBYSCORE', smallest, cursor and '(' .. cursor or '+inf', '-inf', 'WITHSCORES', 'LIMIT', 0, scan)
for i = 1, #found, 2 do
  if #jobs == limit or batch_full() then return ok(jobs, cursor) end
  local wanted = passes_filters(found[i])
  if args.for_people then
    local reason = call('HGET', key('job', found[i]), 'reason')
    wanted = wanted and (reason == 'approval' or reason == 'question')
  end
  if wanted then jobs[#jobs + 1] = {found[i], job_fields(found[i])} end
  cursor = found[i + 1]
end
return ok(jobs, #found == 2 * scan and cursor)
