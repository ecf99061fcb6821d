-- Adds a batch of 0.1's jobs to the index of pending calls. `list` and the reply are the status
-- and the serial to go on from. A job that is queued joins it when it next pauses.

local done = key('pending-indexed')
if not list[1] and call('EXISTS', done) == 1 and not worker_of_0_1_is_live() then return ok() end
run_even_if_full()
local status = list[1] or 'running' -- before 'waiting', where a running job goes next
local after, limit = '(' .. (list[2] or 0), 10 * BATCH_UNITS
local found = call('ZRANGEBYSCORE', key('by-status', status), after, '+inf', 'WITHSCORES', 'LIMIT', 0, limit)
for i = 1, #found, 2 do
  if string.find('\n' .. table.concat(call('HKEYS', key('job', found[i])), '\n'), '\npending:') then
    local job = load('job', found[i])
    index_pending(job, math.min(now, number(job.started)))
  end
  if batch_full() or i == 2 * limit - 1 then return ok(status, found[i + 1]) end
end
if status == 'running' then return ok('waiting', 0) end
if format == '2' then
  call('SET', done, 1)
elseif worker_of_0_1_is_live() then
  call('DEL', done)
else -- a worker of 0.1 may yet come and go
  call('SET', done, 1, 'EX', 300)
end
return ok()
