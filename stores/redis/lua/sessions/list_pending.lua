-- One batch of the jobs that have a pending call, oldest first. Returns them, the cursor to go on from, and their total.

local index, limit, jobs, cursor = key('pending', args.tenant), tonumber(args.limit), {}, args.cursor
local found = call('ZRANGEBYSCORE', index, cursor and '(' .. cursor or '-inf', '+inf', 'WITHSCORES', 'LIMIT', 0, limit + 1)
for i = 1, #found, 2 do
  if #jobs == limit or batch_full() then return ok(jobs, cursor, call('ZCARD', index)) end
  local job = load('job', found[i]) or {id = found[i]}
  if has_pending_call(job) then
    jobs[#jobs + 1] = {job.id, job_fields(job.id)}
  else -- 0.1 has decided or ended it
    run_even_if_full()
    unindex_pending(job)
    call('ZREM', index, job.id)
  end
  cursor = found[i + 1]
end
return ok(jobs, #found > 2 * limit and cursor, call('ZCARD', index))
